"""Venvs, conda environments and wheels."""

import shutil
import venv as venv_module
from pathlib import Path

import pytest

from tests.support.driver import stand_in_driver
from tests.support.programs import executable, failures, library, mapped, opening
from tests.support.wheels import build_wheel

CUBLAS = "libcublas.so.11"
TO_CUBLAS = "$ORIGIN/../../nvidia/cublas/lib"


@pytest.fixture
def site(tmp_path):
    venv_module.create(tmp_path / "my venv", symlinks=True)
    return next((tmp_path / "my venv").glob("lib/python3*/site-packages"))


@pytest.fixture
def venv(site):
    return site.parents[2]


def declare(site, name, *requirements):
    folder = site / f"{name}-1.0.dist-info"
    folder.mkdir()
    lines = [
        f"Name: {name}",
        "Version: 1.0",
        *(f"Requires-Dist: {requirement}" for requirement in requirements),
    ]
    (folder / "METADATA").write_text("\n".join(lines))
    (folder / "RECORD").write_text(f"{name}/__init__.py,,\n")


def importing(venv, path):
    code = 'import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open("/proc/self/maps").read())'
    return f"'{venv}/bin/python' -c '{code}' '{path}'"


def test_a_healthy_pytorch_with_its_plug_ins_and_friends(tmp_path, cli, site, venv, driver_535):
    library(site / "nvidia/cublas/lib" / CUBLAS)
    library(site / "nvidia/cufile/lib/libcufile_rdma.so.1", needs=["libmlx5.so.1"])
    library(site / "torch/lib/libtorch_cuda.so", needs=[CUBLAS])
    library(
        site / "torch/_C.so",
        needs=["libtorch_cuda.so"],
        rpath="$ORIGIN/lib:$ORIGIN/../nvidia/cublas/lib",
    )
    library(site / "torch/lib/liblinalg.so", needs=["libtorch_cuda.so", CUBLAS, "libmpi.so.40"])
    library(site / "vision/_C.so", needs=["libtorch_cuda.so", CUBLAS])
    declare(site, "vision", "torch (==2.1.0)")
    library(site / "triton/_C.so", source=opening("libcublas.so", "libcupti.so"))
    (site / "torch/lib/libscript.so").write_text("INPUT(libother.so)")
    result = cli("doctor", venv, "--json", env=driver_535)
    assert {finding["status"] for finding in result.json["findings"]} == {"pass"}


def test_nvidias_wheel_is_in_the_venv_but_off_the_path(cli, site, venv, first, paste, small_cu118):
    wheel = next(Path(small_cu118[-1]).glob("nvidia_cublas*"))
    shutil.unpack_archive(wheel, site, "zip")
    provider = library(site / "runtime/provider.so", needs=[CUBLAS])
    declare(site, "runtime", 'nvidia-cublas-cu11; extra == "cuda"')
    assert "cannot open shared object" in paste(importing(venv, provider), code=1)

    finding = first("library-off-path", venv)
    assert f"{site}/nvidia/cublas/lib" in finding["summary"] and "--adopt" in finding["fix"]
    assert mapped(paste(f"{finding['fix']} && {importing(venv, provider)}"), CUBLAS)
    first("libraries", venv / "bin/python", status="pass")


def test_a_library_that_another_package_loads_is_only_a_warning(site, venv, first):
    library(site / "nvidia/cublas/lib" / CUBLAS)
    library(site / "torch/lib/libtorch_cuda.so", needs=[CUBLAS], rpath=TO_CUBLAS)
    library(site / "runtime/provider.so", needs=[CUBLAS])
    assert "another package" in first("library-off-path", venv, status="warn")["summary"]


def test_an_optional_plug_in_is_only_a_warning(site, venv, first):
    library(site / "cupy_backends/cuda/libs/nccl.cpython-311.so", needs=["libnccl.so.2"])
    first("library-missing", venv, status="warn")


def test_the_fix_serves_the_package_that_lacks_its_cuda(site, venv, first):
    library(site / "nvidia/cublas/lib/libcublas.so.13")
    library(site / "torch/lib/libtorch_cuda.so", needs=["libcublas.so.13"], rpath=TO_CUBLAS)
    library(site / "whisper/engine.so", source=opening(CUBLAS))
    assert "--kind cu118" in first("library-wrong-major", venv, status="warn")["fix"]


def test_a_site_module_wins_over_the_venvs_own(tmp_path, site, venv, first, paste):
    own = library(site / "nvidia/cublas/lib" / CUBLAS, source="int newer;")
    plugin = library(site / "jaxlib/cuda/plugin.so", needs=[CUBLAS], runpath=TO_CUBLAS)
    env = {"LD_LIBRARY_PATH": library(tmp_path / "module" / CUBLAS).parent}
    finding = first("library-shadowed", venv, status="warn", env=env)
    assert f"{tmp_path}/module/{CUBLAS} wins over {own}, by LD_LIBRARY_PATH" in finding["summary"]
    maps = paste(f"{finding['fix']} && {importing(venv, plugin)}", env)
    assert mapped(maps, CUBLAS) == [str(own)]


def test_conda_extensions_inherit_the_rpath_of_its_python(tmp_path, cli):
    root = tmp_path / "conda"
    (root / "conda-meta").mkdir(parents=True)
    executable(root / "bin/python", rpath="$ORIGIN/../lib")
    library(root / "lib" / CUBLAS)
    library(root / "lib/python3.11/site-packages/fast/_ext.so", needs=[CUBLAS])
    library(root / "envs/other/lib/libbroken.so", needs=["libcufft.so.10"])
    [answer] = cli("doctor", root, "--json").json["programs"][0]["libraries"]
    assert (answer["path"], answer["rule"]) == (f"{root}/lib/{CUBLAS}", "RPATH")


@pytest.mark.parametrize(
    ("package", "variable", "piece"),
    [
        ("jax_plugins", "CUDA_ROOT", "libdevice and ptxas"),
        ("numba", "CUDA_HOME", "libdevice"),
        ("cupy", "CUDA_PATH", "headers"),
    ],
)
def test_a_compiler_lacks_its_data(tmp_path, cli, site, venv, paste, package, variable, piece):
    library(site / "nvidia/cublas/lib" / CUBLAS)
    library(site / package / "cuda/plugin.so", needs=[CUBLAS], rpath=TO_CUBLAS)
    env = {variable: tmp_path / "runtime-only"}
    finding = cli("doctor", venv, "--json", env=env).findings("compiler-data-missing")[-1]
    assert f"needs {piece}" in finding["summary"] and "--with nvcc" in finding["fix"]
    code = f'import os; print(os.listdir(os.environ["{variable}"] + "/nvvm"))'
    assert "libdevice" in paste(f"{finding['fix']} && '{venv}/bin/python' -c '{code}'", env)


def test_xla_is_sent_to_a_folder_without_libdevice(tmp_path, home, cli, paste):
    env = stand_in_driver(tmp_path / "driver", driver="520.61.05", cuda="11.8")
    env["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={tmp_path} --xla_dump_to=x"
    [finding] = cli("doctor", "--json", env=env, code=None).findings("compiler-data-missing")
    assert str(tmp_path) in finding["summary"]
    flags = paste(f'{finding["fix"]} && echo "$XLA_FLAGS"', env)
    assert flags == f'--xla_gpu_cuda_data_dir="{home}/envs/cu118" --xla_dump_to=x\n'


def _wheel(tmp_path, metadata=""):
    hashed = "libcudnn-463fd6d5.so.8.9.7"
    files = {
        "fast/_ext.so": library(tmp_path / "e.so", needs=[hashed], rpath="$ORIGIN/../fast.libs"),
        f"fast.libs/{hashed}": library(
            tmp_path / hashed, source=opening("libcudnn_ops_infer.so.8")
        ),
    }
    contents = {name: path.read_bytes() for name, path in files.items()}
    if metadata:
        contents["other-1.dist-info/METADATA"] = metadata.encode()
    return build_wheel(tmp_path / "dist", "fast", "1.0", contents)


def test_a_wheel_is_read_without_unpacking(tmp_path, cli):
    result = cli("doctor", _wheel(tmp_path), code=1)
    assert "libcudnn-463fd6d5.so.8.9.7 => fast.libs/libcudnn-463fd6d5" in result.out
    assert result.out.startswith("fail  library-missing") and "ops_infer" in result.out


def test_what_pip_installs_with_a_wheel_is_not_missing(tmp_path, cli):
    result = cli("doctor", "--json", _wheel(tmp_path, "Requires-Dist: nvidia-cudnn-cu12==8.9.7.29"))
    assert failures(result) == [] and result.findings("libraries")[0]["status"] == "skip"
