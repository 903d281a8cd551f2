"""What `--for-binary` works out."""

import subprocess
import sys

import pytest

from gpu_env.catalog.kinds import load_catalog
from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.versions import major
from gpu_env.programs import markers
from gpu_env.programs.inspection import inspect
from gpu_env.programs.loader.paths import read_loader_paths
from gpu_env.programs.metadata import read
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.components import WITH_LIBRARIES
from tests.support.programs import executable, library, needs_of, opening
from tests.support.wheels import build_wheel


@pytest.mark.parametrize(
    ("needed", "strings", "cuda", "cudnn", "components"),
    [
        (["libcudart.so.11.0", "libcudnn_ops_infer.so.8"], [], 11, 8, "cudnn runtime"),
        (["libcublasLt-f6acd947.so.12"], [], 12, None, "cublas"),
        (["libcufft.so.11"], [], 12, None, "cufft"),
        (["libcusolver.so.11", "libcusparse.so.12"], [], 12, None, "cusolver cusparse"),
        (["libcurand.so.10"], [], None, None, "curand"),
        ([], ["libcublas.so.12", "libcublas.so"], 12, None, "cublas"),
        ([], ["libnvrtc.so.11.2", "libnvrtc.so.12"], None, None, "nvrtc"),
        (["libcublas.so.13"], ["libcudart.so.12"], 13, None, "cublas"),
        (["libcublas.so.11"], ["cannot load libcufft.so.10 at all"], 11, None, "cublas"),
    ],
)
def test_majors_and_components(tmp_path, needed, strings, cuda, cudnn, components):
    needs = needs_of([library(tmp_path / "libapp.so", needs=needed, source=opening(*strings))])
    assert (needs.cuda_major, needs.cudnn_major) == (cuda, cudnn)
    assert " ".join(sorted(needs.components)) == components


def test_dependencies_count_but_not_those_of_the_hosts_own_cuda(tmp_path, monkeypatch):
    library(tmp_path / "app/lib/libengine.so", needs=["libcudnn.so.8"])
    library(tmp_path / "cuda/libcudnn.so.8", needs=["libcublas.so.12"])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "cuda"))
    program = executable(tmp_path / "app/main", needs=["libengine.so"], runpath="$ORIGIN/lib")
    needs = needs_of([program])
    assert (needs.cuda_major, needs.libraries) == (None, {"libcudnn.so.8"})


@pytest.mark.parametrize(
    "names", [("cudart.so.11.0", "cublas.so.12"), ("cudnn.so.8", "cudnn.so.9")]
)
def test_two_programs_that_no_one_kind_serves(tmp_path, names):
    programs = [
        executable(tmp_path / f"p{n}", needs=[f"lib{name}"]) for n, name in enumerate(names)
    ]
    with pytest.raises(NoFitError) as caught:
        needs_of(programs)
    assert all(str(program) in caught.value.cause for program in programs)


def test_a_program_that_needs_no_gpu_library(tmp_path):
    with pytest.raises(InputError, match="names no library"):
        needs_of([executable(tmp_path / "main")])


def test_metadata_is_the_last_resort(tmp_path):
    metadata = b'Name: a\nRequires-Dist: nvidia-cudnn-cu13~=9.0; extra == "cudnn"\n'
    needs = needs_of([build_wheel(tmp_path, "b", "1", {"a-1.dist-info/METADATA": metadata})])
    assert (needs.cuda_major, needs.cudnn_major, needs.components) == (13, 9, {"cudnn"})


@pytest.mark.parametrize(
    ("line", "wants"),
    [
        ("Name: cupy-cuda11x", [("runtime", (11,))]),
        ("Version: 2.1.0+cu121", [("runtime", (12,))]),
        ("Requires-Dist: nvidia-cuda-runtime~=13.0", [("runtime", (13,))]),
        (
            "Requires-Dist: cuda-toolkit[cudart,cufft]==13.0.2",
            [("runtime", (13,)), ("cufft", (13,))],
        ),
        ("Requires-Dist: nvidia_cufft_cu12 (>=11)", [("cufft", (12,))]),
        ("Requires-Dist: cuda-toolkit[cufft]<13", [("cufft", (12,))]),
        ("Requires-Dist: nvidia-ml-py>=12", []),
        ("Name: a\n\nRequires-Dist: nvidia-cublas-cu12", []),
    ],
)
def test_metadata_lines(line, wants):
    found = read(line, markers.of_wheel("a-1-py3-none-any.whl")).needs
    assert [(want.component, want.cuda_majors) for want in found] == wants


def wheel_requiring(folder, *lines, tags="cp311-cp311-manylinux2014_x86_64"):
    metadata = "Name: a-cu12\n" + "".join(f"Requires-Dist: {line}\n" for line in lines)
    wheel = build_wheel(folder, "b", "1", {"a-1.dist-info/METADATA": metadata.encode()})
    return wheel.rename(folder / f"a-1-{tags}.whl")


@pytest.mark.parametrize(
    ("versions", "cudnn"),
    [
        (["<9,>=8.9"], 8),
        (["<10.0,>=9.3"], 9),
        (["<9"], 8),
        (["<10"], None),
        ([" (>8.9.7)"], 8),
        (["!=8.*,>=8"], 9),
        (["!=9.1.0.70"], None),
        ([">=8.9", ">=9.3"], 9),
        (["==9.1.*; platform_machine == 'aarch64'", "==8.9.*; platform_machine == 'x86_64'"], 8),
        (["==8.9.*; python_version < '3.11'", "==9.1.*; python_version >= '3.11'"], 9),
        (["==8.9.*; sys_platform == 'win32' and extra == 'gpu'", "~=9.0; extra == 'G_pu'"], 9),
        (["==8; " + "(" * 450, "==8; os_name ~= 'x'", "=8", "==9.1"], 9),
    ],
)
def test_bounds_and_markers(tmp_path, versions, cudnn):
    wheel = wheel_requiring(tmp_path, *(f"nvidia-cudnn-cu12{version}" for version in versions))
    assert needs_of([wheel]).cudnn_major == cudnn


def test_markers_are_judged_for_the_wheel_or_venv_and_the_specifier_is_kept(tmp_path):
    lines = [
        "nvidia-cudnn-cu12<10,>=9.3; python_version == '3.9'",
        "nvidia-cufft-cu12; platform_machine == 'aarch64'",
    ]
    wheel = wheel_requiring(tmp_path, *lines, tags="cp312-cp312-manylinux2014_aarch64")
    assert needs_of([wheel]).components == {"runtime", "cufft"}
    site = tmp_path / "venv/lib/python3.9/site-packages"
    library(site / "a/ext.so")
    (site / "a-1.dist-info").mkdir()
    (site / "a-1.dist-info/RECORD").write_text("a/ext.so,,\n")
    (site / "a-1.dist-info/METADATA").write_text(f"Requires-Dist: {lines[0]}\n")
    (want,) = inspect(tmp_path / "venv", read_loader_paths({})).hints
    assert (want.project, want.specifier) == ("nvidia-cudnn-cu12", ">=9.3,<10")


def test_the_table_of_names_agrees_with_every_manifest():
    seen = set()
    for manifest in load_catalog().values():
        for wheel in (candidate.wheel for candidate in manifest.candidates if manifest.cuda):
            for name in filter(None, map(sonames.parse, wheel.libraries)):
                where = (manifest.kind, name)
                assert major(manifest.cuda) in name.cuda_majors or not name.cuda_majors, where
                assert wheel.component in (name.component, "nvvm"), where
                seen.add(name.component)
    assert seen == set(WITH_LIBRARIES)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("requirement", "cuda", "cudnn"),
    [
        ("cupy-cuda11x==13.6.0", "11", "8"),
        ("onnxruntime-gpu==1.18.0", "11", "8"),
        ("ctranslate2==3.24.0", "11", "8"),
        ("ctranslate2==4.4.0", "12", "8"),
        ("ctranslate2==4.5.0", "12", "9"),
        ("onnxruntime-gpu==1.22.0", "12", "9"),
        ("ctranslate2==4.9.4", "12", None),
        ("onnxruntime-gpu==1.32.0", "13", "9"),
    ],
)
def test_real_wheels_resolve_to_the_right_majors(tmp_path, cli, requirement, cuda, cudnn):
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*download, "--python-version=3.11", "-d", tmp_path, requirement], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    target = ["--driver", "580.65.06", "--arch", "8.0"]
    plan = cli("resolve", "--for-binary", wheel, *target, "--json").json
    wheel.unlink()
    cudnns = [
        wheel["version"].partition(".")[0] for wheel in plan["wheels"] if "cudnn" in wheel["name"]
    ]
    assert (plan["cuda"].partition(".")[0], cudnns) == (cuda, [cudnn] if cudnn else [])
