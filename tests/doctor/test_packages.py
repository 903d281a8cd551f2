"""Venvs whose packages are the wrong build, or do not go together."""

import re
import subprocess

import pytest

from tests.support.driver import stand_in_driver
from tests.support.programs import failures, library, mapped
from tests.support.venvs import add_package, add_torch, kernels, make_venv
from tests.support.wheels import build_wheel

NEW_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcEE"
OLD_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationESs"


@pytest.fixture
def site(tmp_path):
    return make_venv(tmp_path / "my venv")


@pytest.fixture
def venv(site):
    return site.parents[2]


def calling(symbol):
    return f"void {symbol}(void); void use(void) {{ {symbol}(); }}"


def own(site, name, version, path, text):
    """Install a project that has this one file, over whatever is there."""
    (site / path).parent.mkdir(parents=True, exist_ok=True)
    (site / path).write_text(text)
    info = site / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (info / "RECORD").write_text(f"{path},sha256={text},{len(text)}\n")


def test_a_cpu_build(site, venv, first, driver_535):
    add_torch(site, "2.7.1+cpu", None)
    fix = first("build-cpu-only", venv, env=driver_535)["fix"]
    assert re.search(r"uv pip uninstall .* torch && .* torch==2\.7\.1`; this was not tried", fix)


def test_a_cpu_build_that_is_meant(site, venv, cli, driver_535):
    add_torch(site, "2.7.1", "12.6")
    add_package(site, "onnxruntime", "1.20.0")
    add_package(site, "faster-whisper", "1.1.0")
    assert not cli("doctor", "--json", venv, env=driver_535).findings("build-cpu-only")


@pytest.mark.parametrize("last", ["onnxruntime", "onnxruntime-gpu"])
def test_both_builds_together(site, venv, cli, driver_535, last):
    for name in sorted(["onnxruntime", "onnxruntime-gpu"], key=last.__eq__):
        own(site, name, "1.20.0", "onnxruntime/capi/state.so", name)
    [finding] = cli("doctor", "--json", venv, env=driver_535, code=1).findings("package-conflict")
    assert finding["status"] == ("fail" if last == "onnxruntime" else "warn")
    assert finding["fix"].endswith("install --no-deps onnxruntime-gpu==1.20.0")


def test_the_fix_for_two_owners_of_one_file_works(tmp_path, site, venv, cli, first, paste):
    python = venv / "bin/python"
    subprocess.run([python, "-m", "ensurepip"], check=True, capture_output=True)
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path / "wheels"}
    path = "nvidia/nccl/lib/libnccl.so.2"
    for cuda, symbol in (("12", "ncclMemFree"), ("11", "ncclOld")):
        built = library(
            tmp_path / cuda / "libnccl.so.2", source=f"char {symbol}[{cuda}000] = {{1}};"
        )
        wheel = build_wheel(
            tmp_path / "wheels", f"nvidia-nccl-cu{cuda}", "2.21.5", {path: built.read_bytes()}
        )
        paste(f"'{python}' -m pip install '{wheel}'", env)
    linkage = {"needs": ["libnccl.so.2"], "rpath": "$ORIGIN/../nvidia/nccl/lib"}
    add_package(site, "app", "1.0", source=calling("ncclMemFree"), **linkage)
    start = f"'{python}' -c 'import ctypes; ctypes.CDLL(\"{site}/app/ext.so\")'"
    assert "undefined symbol: ncclMemFree" in paste(start, code=1)
    paste(f"{first('package-conflict', venv)['fix']} && {start}", env)
    assert failures(cli("doctor", "--json", venv)) == []


@pytest.mark.parametrize(
    ("symbol", "needs", "words"),
    [
        (OLD_ABI, "libc10.so", "old C++ ABI"),
        ("_ZN2at4_ops5zeros4callEv", "libc10.so", "another PyTorch"),
        (NEW_ABI, "libtorch_cuda_cu.so", "libtorch_cuda_cu.so"),
        (NEW_ABI, "libc10.so", None),
    ],
)
def test_an_extension_for_another_torch(site, venv, cli, first, symbol, needs, words):
    add_torch(site, "2.7.1", "12.6")
    library(site / "torch/lib/libc10.so", source=f"void {NEW_ABI}(void) {{}}")
    add_package(site, "fast-attn", "2.7", requires=["torch"], needs=[needs], source=calling(symbol))
    if words:
        finding = first("extension-mismatch", venv)
        assert words in finding["summary"] and "fast-attn" in finding["fix"]
    else:
        assert not cli("doctor", "--json", venv).findings("extension-mismatch")


@pytest.mark.parametrize(("version", "pin"), [("0.21.0", "2.6.0"), ("0.22.1+cu118", "2.7.1")])
def test_a_companion_of_another_torch(site, venv, first, version, pin):
    add_torch(site, "2.7.1+cu126", "12.6")
    add_package(site, "torchvision", version, requires=[f"torch=={pin}"])
    assert f"torchvision {version}" in first("extension-mismatch", venv)["summary"]


def test_a_companions_own_library_is_not_taken_for_pytorchs(site, venv, cli):
    add_torch(site, "2.6.0", "12.4")
    library(site / "torch/lib/libc10.so")
    needs = ["libc10.so", "libtorchaudio.so"]
    add_package(site, "torchaudio", "2.6.0", requires=["torch==2.6.0"], needs=needs)
    library(site / "torchaudio/libtorchaudio.so", needs=["libc10.so"])
    result = cli("doctor", "--json", venv)
    assert not result.findings("extension-mismatch") and not result.findings("library-missing")


@pytest.mark.parametrize(
    ("torch", "cuda", "release"),
    [
        ("2.6.0", "12.4", "torchaudio==2.6.0"),
        ("2.14.1+cu126", "12.6", "torchaudio==2.11.0+cu126 --index-url"),
        ("2.16.0", "13.2", "torchaudio==2.11.1"),
        ("2.12.0", "13.0", None),
    ],
)
def test_a_companion_that_names_no_torch(site, venv, cli, first, torch, cuda, release):
    add_torch(site, torch, cuda)
    stated = {"torchaudio/version.py": "__version__ = '2.11.0+cu130'"}
    add_package(site, "torchaudio", "2.11.0", files=stated)
    if release:
        fix = first("extension-mismatch", venv)["fix"]
        assert f"/bin/python' {release}" in fix
    else:
        assert not cli("doctor", "--json", venv).findings("extension-mismatch")


def test_a_stray_companion_is_not_blamed_on_the_driver(site, venv, first, driver_535):
    add_torch(site, "2.6.0", "12.4")
    stated = {"torchaudio/version.py": "__version__ = '2.11.0+cu130'"}
    add_package(site, "torchaudio", "2.11.0", files=stated, needs=["libcudart.so.13"])
    assert "torchaudio==2.6.0`" in first("extension-mismatch", venv, env=driver_535)["fix"]


@pytest.mark.parametrize(
    ("version", "ids"), [("9.1.0.70", ["library-too-old"]), ("9.5.0.post1", [])]
)
def test_a_wheel_older_than_declared(site, venv, cli, version, ids):
    add_torch(site, "2.7.1", "12.6", requires=["nvidia-cudnn-cu12==9.5.1.17"])
    own(site, "nvidia-cudnn-cu12", version, "nvidia/cudnn/README", "")
    result = cli("doctor", "--json", venv, code=len(ids))
    assert failures(result) == ids
    assert not ids or "nvidia-cudnn-cu12==9.5.1.17" in result.json["findings"][0]["fix"]


def test_kernels_that_lack_the_gpu(tmp_path, site, venv, first):
    add_torch(site, "2.6.0", "12.4", source=kernels(cubins=[80, 90]))
    env = stand_in_driver(tmp_path, driver="570.86", cuda="12.8", gpus=[("RTX 5090", "12.0")])
    finding = first("gpu-unsupported", venv, env=env)
    assert "8.0 and 9.0" in finding["summary"] and "torch==2.10.0" in finding["fix"]


@pytest.mark.parametrize(("cuda", "count"), [("12.6", 0), ("12.8", 1)])
def test_only_the_variant_that_would_load_counts(site, venv, cli, cuda, count):
    add_torch(site, "2.7.1", cuda)
    add_package(site, "bitsandbytes", "0.45.5", requires=["torch"])
    for release, name in (("117", "libcudart.so.11.0"), ("126", "libcudart.so.12")):
        library(site / f"bitsandbytes/libbitsandbytes_cuda{release}.so", needs=[name])
    assert len(cli("doctor", "--json", venv).findings("extension-mismatch")) == count


def test_a_framework_that_names_no_library(site, venv, cli, first, paste, driver_535):
    add_package(site, "ctranslate2", "3.24.0")
    finding = first("library-missing", venv, env=driver_535)
    assert "CTranslate2" in finding["summary"]
    code = 'import ctypes; ctypes.CDLL("libcublas.so.11"); print(open("/proc/self/maps").read())'
    assert mapped(
        paste(f"{finding['fix']} && '{venv}/bin/python' -c '{code}'", driver_535), "cublas"
    )
    assert failures(cli("doctor", "--json", venv, env=driver_535)) == []


def test_the_venv_that_a_log_names_confirms_its_message(site, first, tmp_path):
    site = make_venv(tmp_path / "other")
    add_torch(site, "2.7.1+cpu", None)
    log = f'File "{site}/torch/cuda/__init__.py"\nTorch not compiled with CUDA enabled'
    assert "2.7.1+cpu" in first("build-cpu-only", "--log", "-", input=log)["summary"]


def test_what_conda_installed_conda_changes(site, venv, first, driver_535):
    add_torch(site, "2.7.1+cpu", None)
    (venv / "conda-meta").mkdir()
    for name in ("pytorch-2.7.1-cpu_0", "pytorch-cpu-2.7.1-0", "torchvision-0.22.1-cpu_0"):
        (venv / f"conda-meta/{name}.json").write_text("{}")
    removal, install = (s["run"] for s in first("build-cpu-only", venv, env=driver_535)["steps"])
    assert removal[1:] == ["remove", "--prefix", str(venv), "--force", "pytorch-cpu"]
    assert install[-3:-1] == ["pytorch=*=*cuda*", "torchvision"] and install[-1].endswith("<13")


def test_of_two_builds_the_one_that_the_driver_runs_stays(site, venv, cli, driver_535):
    for name in ("cupy-cuda13x", "cupy-cuda12x"):
        own(site, name, "14.0.0", "cupy/core.so", name + name[-2] * int(name[-2]))
    result = cli("doctor", "--json", venv, env=driver_535, code=None)
    assert result.findings("package-conflict")[0]["fix"].endswith("cupy-cuda12x==14.0.0")


def test_a_framework_that_names_its_libraries_as_it_runs(cli, site, venv):
    add_package(site, "jax-cuda12-plugin", "0.10.2")
    numbers = {"cudart": 12, "cublas": 12, "cufft": 11, "cusolver": 11, "cusparse": 12, "cupti": 12}
    for stem, number in {**numbers, "cudnn": 9}.items():
        library(site / f"nvidia/{stem}/lib/lib{stem}.so.{number}")
    [finding] = cli("doctor", "--json", venv).findings("libraries")
    assert finding["status"] == "pass" and "jax-cuda12-plugin" in finding["summary"]
    (site / "nvidia/cufft/lib/libcufft.so.11").unlink()
    result = cli("doctor", "--json", venv, code=1)
    assert failures(result) == ["library-missing"] and not result.findings("libraries")
