"""A plan holds the symbols, the versions and the tools that its program needs."""

import pytest

import gpu_env
from gpu_env.model.request import Choice
from gpu_env.model.requirements import Bound, Requirements
from gpu_env.resolver.choose import resolve
from gpu_env.resolver.ranking import best_installed
from gpu_env.resolver.verdict import unmet
from tests.support.cli import PROGRAM
from tests.support.environments import real_wheelhouse
from tests.support.hosts import host
from tests.support.programs import executable, library, opening
from tests.support.venvs import add_package, add_torch, kernels, make_venv

A100 = ["--driver", "535.104.05", "--arch", "8.0"]
H100 = ["--driver", "580.95.05", "--arch", "9.0"]
CUDART = "libcudart.so.12"

pytestmark = pytest.mark.usefixtures("plain_shell")


@pytest.fixture
def planned(cli):
    """The versions that `exec` would install on an A100."""

    def run(*command, options=A100):
        plan = cli("exec", "--dry-run", "--json", *options, "--", *command).json
        return {"kind": plan["kind"]} | {w["component"]: w["version"] for w in plan["wheels"]}

    return run


@pytest.mark.parametrize(
    ("name", "symbol", "kind"),
    [
        (CUDART, "cudaMalloc", "cu121"),
        (CUDART, "cudaGraphAddNode", "cu124"),
        ("libcudart-09529672.so.12", "cudaEventElapsedTime_v2", "cu128"),
        ("libnvJitLink.so.12", "__nvJitLinkComplete_12_6", "cu126"),
    ],
)
def test_a_symbol_decides(cli, planned, tmp_path, name, symbol, kind):
    program = executable(tmp_path / "main", needs=[name], calls=symbol)
    assert cli("resolve", "--for-binary", program, "--json", *A100).json["kind"] == kind
    assert planned(program)["kind"] == kind


def test_a_refusal_names_the_symbol(cli, tmp_path):
    program = executable(tmp_path / "main", needs=[CUDART], calls="cudaGraphAddNode")
    refusal = cli("resolve", "--for-binary", program, "--kind=cu121", *A100, code=3).err
    assert "needs cudaGraphAddNode, which runtime 12.1.105 lacks" in refusal
    assert "--kind cu124" in refusal


def test_a_weak_symbol_decides_nothing(planned, tmp_path):
    source = "void cudaGraphAddNode(void) __attribute__((weak)); void *f = cudaGraphAddNode;"
    add_package(make_venv(tmp_path / "venv"), "app", "1", needs=[CUDART], source=source)
    assert planned("venv/bin/python")["kind"] == "cu121"


def test_the_symbols_of_a_library_that_the_program_brings_count(planned, tmp_path):
    linkage = {"needs": ["libnvJitLink.so.12"], "calls": "__nvJitLinkComplete_12_4"}
    library(tmp_path / "lib/libcusparse.so.12", **linkage)
    program = executable(tmp_path / "main", needs=["libcusparse.so.12"], runpath="$ORIGIN/lib")
    plan = planned(program)
    assert plan["nvjitlink"].startswith("12.4.") and "cusparse" not in plan


@pytest.mark.index
def test_a_program_that_calls_a_later_function_starts(cli, tmp_path, driver_535):
    wheels = real_wheelhouse("--kind", "cu124", "--only", "runtime,nvrtc", *A100)
    program = executable(tmp_path / "main", needs=[CUDART], calls="cudaGraphAddNode")
    sources = ["--wheelhouse", wheels, "--offline", "--no-smoke"]
    older = real_wheelhouse("--kind", "cu121", "--only", "runtime", *A100)
    cli("install", "--kind=cu121", "--only=runtime", "--wheelhouse", older, "--no-smoke", *A100)
    assert "undefined symbol" in cli("run", "--", program, code=127).err

    doctor = [*PROGRAM, "doctor", "--json", program]
    findings = cli("run", "--", *doctor, env=driver_535, code=1).json["findings"]
    assert findings[0]["id"] == "library-too-old" and "main-cu124" in findings[0]["fix"]
    assert "libcudart" in cli("exec", *sources, "--", program, env=driver_535).out


@pytest.mark.parametrize(("ptx", "kind"), [((8, 1), "cu121"), ((8, 3), "cu124"), ((8, 7), "cu128")])
def test_a_plan_is_no_older_than_the_build(planned, tmp_path, ptx, kind):
    program = executable(tmp_path / "main", needs=[CUDART], source=kernels([80], [80], ptx))
    assert planned(program)["kind"] == kind


def test_the_build_of_a_package_that_lacks_nothing_does_not_count(planned, tmp_path):
    site = make_venv(tmp_path / "venv")
    add_package(site, "app", "1", needs=[CUDART])
    add_package(site, "static", "1", source=kernels([80], [80], (8, 8)))
    assert planned("venv/bin/python")["kind"] == "cu121"


@pytest.mark.parametrize(
    ("own", "version", "name"),
    [("cublas", "12.4.5.8", "libcublas.so.12"), ("nvjitlink", "12.5.82", "libnvJitLink.so.12")],
)
def test_ours_need_no_later_release_of_the_programs_own(planned, tmp_path, own, version, name):
    add_package(site := make_venv(tmp_path / "venv"), "app", "1", needs=["libcusolver.so.11"])
    assert planned("venv/bin/python", options=H100)["kind"] == "cu129"
    add_package(site, f"nvidia-{own}-cu12", version, module=f"nvidia/{own}")
    library(site / f"nvidia/{own}/lib/{name}")
    assert planned("venv/bin/python", options=H100)["kind"] == "cu124"


def add_jax(site):
    requires = ['nvidia-cuda-nvcc-cu12>=12.6.85; extra == "with-cuda"']
    add_package(site, "jax-cuda12-plugin", "0.6.2", requires=requires)


def test_the_bounds_on_a_tool_hold(planned, tmp_path):
    add_jax(make_venv(tmp_path / "venv"))
    assert planned("venv/bin/python")["nvcc"] == "12.6.85"


def test_a_tool_that_the_venv_has_is_not_installed_again(planned, tmp_path):
    add_jax(site := make_venv(tmp_path / "venv"))
    add_package(site, "nvidia-cuda-nvcc-cu12", "12.9.86", module="nvidia/cuda_nvcc")
    plan = planned("venv/bin/python")
    assert "cublas" in plan and "nvcc" not in plan


@pytest.mark.parametrize("name", ["numba-cuda", "unknown"])
def test_an_extra_for_another_major_is_not_lacking(planned, tmp_path, name):
    add_torch(site := make_venv(tmp_path / "venv"))
    requires = [f'cuda-toolkit[cudart,nvrtc]=={n}.*; extra == "cu{n}"' for n in (12, 13)]
    add_package(site, name, "0.30.4", requires=requires)
    add_package(site, "cuda-bindings", "13.0.3", module="cuda")
    library(site / "nvidia/cu/lib/libnvJitLink.so.13")
    assert planned("venv/bin/python", options=H100) == {"kind": "none"}


def test_an_extension_that_does_not_declare_pytorch_lacks_nothing(planned, tmp_path):
    add_torch(site := make_venv(tmp_path / "venv"))
    add_package(site, "torchaudio", "2.11.0", needs=["libtorch.so", "libcudart.so.13"])
    assert planned("venv/bin/python", options=H100) == {"kind": "none"}


def test_a_release_that_the_table_lacks_is_read_from_its_strings(planned, tmp_path):
    source = opening("libcublas.so.12", "libnccl.so.2")
    add_package(make_venv(tmp_path / "venv"), "ctranslate2", "99.0", source=source)
    plan = planned("venv/bin/python", options=H100)
    assert plan["kind"] == "cu129" and "nccl" not in plan


def test_an_ambiguous_name_takes_the_major_of_the_build(planned, tmp_path):
    linkage = {"needs": ["libcudnn.so.9"], "source": kernels([90], [90], (8, 7))}
    assert planned(executable(tmp_path / "main", **linkage), options=H100)["kind"] == "cu129"


def test_an_ambiguous_name_takes_the_major_that_the_program_brings(planned, tmp_path):
    library(tmp_path / "lib/libcudart.so.11.0")
    needs = ["libcudart.so.11.0", "libcudnn.so.9"]
    program = executable(tmp_path / "main", needs=needs, rpath="$ORIGIN/lib")
    assert planned(program, options=H100)["kind"] == "cu118"


def test_a_wheel_that_its_package_cannot_find_is_still_lacking(planned, tmp_path):
    add_package(site := make_venv(tmp_path / "venv"), "ctranslate2", "4.6.3")
    library(site / "nvidia/cublas/lib/libcublas.so.12")
    assert "cublas" in planned("venv/bin/python")
    add_torch(site, "2.7.1", "12.6")
    assert planned("venv/bin/python") == {"kind": "none"}


def test_a_pytorch_with_libraries_linked_in_does_not_lack_them(planned, tmp_path):
    add_torch(site := make_venv(tmp_path / "venv"), "1.13.1", "11.7")
    for name in ("cufft", "curand", "cusolver", "cusparse"):
        next(site.glob(f"nvidia/cu/lib/lib{name}.*")).unlink()
    assert planned("venv/bin/python") == {"kind": "none"}


def test_what_an_option_adds_goes_with_the_programs_own_cuda(planned, tmp_path):
    add_torch(make_venv(tmp_path / "venv"), "2.5.1", "12.4")
    assert planned("venv/bin/python", options=[*H100, "--with=nvjpeg"])["kind"] == "cu124"


def test_an_extra_that_no_kind_has_does_not_refuse_the_rest(cli, tmp_path):
    requires = ['nvidia-nccl-cu12>=2.99; extra == "and-cuda"']
    add_package(make_venv(tmp_path / "venv"), "tensorflow", "2.19.1", requires=requires)
    plan = cli("resolve", "--for-binary", "venv", "--json", *H100).json
    assert "nccl" not in {wheel["component"] for wheel in plan["wheels"]}
    assert "only the libraries that the program lacks" in plan["warnings"][0]
    assert "2.99" in plan["warnings"][0]


def test_export_refuses_a_cudnn_below_the_floor(cli, small_cu118, tmp_path):
    cli("install", *small_cu118, "--kind", "cu118", "--no-smoke")
    linkage = {"needs": ["libcudnn.so.8"], "requires": ["nvidia-cudnn-cu11>=8.9.7"]}
    add_package(make_venv(tmp_path / "venv"), "app", "1", **linkage)
    refusal = cli("export", "out", "--for-binary", "venv", code=3).err
    assert "rules out cuDNN 8.9.6.50" in refusal and not (tmp_path / "out").exists()


def test_a_reused_environment_still_warns_of_a_loosened_pin(cli, small_cu118, driver_535, tmp_path):
    cli("install", *small_cu118, "--kind", "cu118", "--no-smoke")
    linkage = {"needs": ["libcudnn.so.8"], "requires": ["nvidia-cudnn-cu11==8.5.0.96"]}
    add_package(make_venv(tmp_path / "venv"), "app", "1", **linkage)
    said = cli("exec", "--no-smoke", "--", "venv/bin/python", "-V", env=driver_535).err
    assert "using cu118" in said and "==8.5.0.96, but gets cudnn 8.9.6.50" in said


def test_a_projects_kind_downloads_nothing_for_packages_with_their_own_wheels(planned, tmp_path):
    add_torch(make_venv(tmp_path / ".venv"), "2.7.1", "12.6")
    (tmp_path / "gpu-env.toml").write_text('kind = "cu126"\n')
    assert planned(".venv/bin/python") == {"kind": "none"}
    assert "cublas" in planned(".venv/bin/python", options=[*A100, "--kind=cu118"])


@pytest.mark.parametrize(
    ("requirements", "words"),
    [
        (Requirements(cudnn_major=8), "cuDNN 8 is needed"),
        (Requirements(bounds=(Bound("cudnn", "==8.9.7.29", "a pin"),)), "a pin"),
        (Requirements(bounds=(Bound("cudnn", "==9.3.0.75", "a pin"),)), "a pin"),
        (Requirements(bounds=(Bound(None, "==11.8.0", "a pin"),)), "a pin"),
        (Requirements(kind="cu124"), "cu124 is asked for"),
        (Requirements(with_default=True), "the environment lacks cccl, cufft"),
    ],
)
def test_what_an_installed_plan_does_not_meet(catalog, requirements, words):
    hosts = [host("535.104.05", "8.0")]
    plan = resolve(catalog, hosts, Choice("cu121", only=("cudnn", "runtime", "nvrtc")))
    assert plan.versions["cudnn"] == "9.1.0.70" and unmet(plan, Requirements(), hosts) == []
    assert words in unmet(plan, requirements, hosts)[0]


def test_the_nodes_own_driver_comes_before_compat(catalog):
    hosts = [host("580.95.05", "9.0")]
    plans = {
        "plain": resolve(catalog, hosts, Choice("cu130")),
        "compat": resolve(catalog, hosts, Choice("cu132", extras=("compat",))),
    }
    assert best_installed(plans, Requirements(13, None, frozenset({"cublas"})), hosts) == "plain"


def test_a_requirements_file_and_the_api(tmp_path):
    (tmp_path / "requirements.txt").write_text("torch==2.5.1\n")
    with pytest.raises(gpu_env.NoFitError, match=r"torch 2.5.1 is built with CUDA 12.4"):
        gpu_env.resolve(kind="cu121", for_binary=tmp_path, target=gpu_env.Target("535", ("8.0",)))
