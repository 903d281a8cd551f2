"""The CUDA checks on a real GPU: they pass when all is well, and fail when it is not."""

import ctypes
import shutil

import pytest

from gpu_env.checks.cuda.api import driver
from gpu_env.checks.cuda.registry import OPTIONAL, gpu_check_ids
from gpu_env.checks.receipts import proof_state
from gpu_env.host.detect import detect_host
from gpu_env.model.versions import major
from gpu_env.prefix.record import load
from tests.gpu.conftest import first_on_path
from tests.support.sabotage import SABOTAGE

pytestmark = pytest.mark.gpu

USUAL = [id for id in gpu_check_ids() if id not in OPTIONAL]


def not_passed(findings):
    return {id: f["status"] for id, f in findings.items() if f["status"] != "pass"}


def test_cu118_computes_the_determinant_and_skips_what_it_lacks(smoke, cu118):
    findings = smoke(cu118)
    assert not_passed(findings) == dict.fromkeys(set(USUAL) - {"determinant"}, "skip")
    assert findings["determinant"]["library"] == f"{cu118}/lib/libnvrtc.so.11.2"
    assert "through cuda-python" in findings["determinant"]["summary"]


def test_a_toolkit_that_is_too_old_for_the_gpu_says_so(smoke, install, gpus):
    if major(gpus[0].arch) < 9:
        pytest.skip("cu117 supports this GPU")
    findings = smoke(install("--kind=cu117", "--only=nvrtc", "--force"), code=1)
    assert findings["gpu-unsupported"]["status"] == findings["determinant"]["status"] == "fail"
    assert findings["nvrtc"]["status"] == "pass"


def test_every_check_passes_on_every_gpu_with_the_prefixs_libraries(cli, cu130, gpus):
    result = cli("smoke", "--env", cu130, "--json")
    for finding in result.json["findings"]:
        assert finding["status"] == "pass"
        assert finding["library"].startswith(f"{cu130}/lib/")
        assert "loaded too" not in finding["summary"]
    for id in USUAL:
        devices = [(f["device"], f["device_type"]) for f in result.findings(id)]
        assert devices == [(f"{gpu.name} (GPU {gpu.ordinal})", "gpu") for gpu in gpus]


def test_ctypes_launches_where_cuda_python_cannot(smoke, cu118, tmp_path):
    (tmp_path / "cuda.py").write_text("raise RuntimeError('cuGetProcAddress_v2 not found')")
    findings = smoke(cu118, "--only=determinant", env=first_on_path(tmp_path))
    assert "through ctypes" in findings["determinant"]["summary"]


@pytest.mark.parametrize(("id", "file", "old", "new"), SABOTAGE)
def test_a_spoilt_computation_fails(request, smoke, edited, id, file, old, new):
    prefix = request.getfixturevalue("more_libraries" if id in OPTIONAL else "cu130")
    finding = smoke(prefix, "--only", id, code=1, env=edited(file, old, new))[id]
    assert finding["status"] == "fail"
    assert "where NumPy has" in finding["summary"] or "NaN" in finding["summary"]


@pytest.mark.parametrize(
    ("statement", "words"),
    [("__import__('os').abort()", "SIGABRT"), ("__import__('time').sleep(600)", "no answer")],
)
def test_a_library_that_aborts_or_hangs_costs_no_other_result(
    smoke, cu130, edited, statement, words
):
    env = edited("gpu/cufft.py", "plan = ctypes.c_int()", statement)
    findings = smoke(cu130, code=1, env=env | {"GPU_ENV_DRIVER_TIMEOUT": "0.8"})
    assert not_passed(findings) == {"cufft": "fail"}
    assert words in findings["cufft"]["summary"]


def test_a_check_that_fails_only_once_says_so(smoke, cu130, edited, tmp_path):
    (once := tmp_path / "once").touch()
    fault = f"import os\n    if os.path.exists('{once}'): os.remove('{once}'); raise OSError"
    env = edited("gpu/cufft.py", "cufft = bench", f"{fault}\n    cufft = bench")
    findings = smoke(cu130, env=env)
    assert [id for id, f in findings.items() if "second try" in f["summary"]] == ["cufft"]


def test_a_kernel_that_spoils_the_context_costs_no_other_result(smoke, cu130, edited):
    env = edited("gpu/determinant.cu", "*result = product;", "__trap();")
    assert not_passed(smoke(cu130, code=1, env=env)) == {"determinant": "fail"}


def test_a_copy_from_elsewhere_fails(smoke, cu130, tmp_path):
    copy = shutil.copy(cu130 / "lib" / "libcurand.so.10", tmp_path)
    finding = smoke(cu130, "--only=curand", code=1, env={"LD_PRELOAD": copy})["curand"]
    assert (finding["status"], finding["library"]) == ("fail", copy)


@pytest.mark.parametrize("left", [100e6, 750e6])
def test_a_full_gpu_is_busy_and_not_broken(smoke, cu130, left):
    """First no room for a context, then no room for the libraries in it."""
    library = driver.start_driver()
    block = library.create("cuMemAlloc_v2", driver.open_gpu(library, 0).free_memory() - int(left))
    try:
        findings = smoke(cu130, code=5)
    finally:
        ctypes.CDLL("libcuda.so.1").cuMemFree_v2(block)
    assert not_passed(findings) == {"gpu-busy": "warn", **dict.fromkeys(USUAL, "skip")}


def test_a_hidden_gpu_does_not_undo_a_proof(cli, cu118, gpus):
    cli("smoke", "--env", cu118)
    hidden = cli("smoke", "--env", cu118, "--json", code=5, env={"CUDA_VISIBLE_DEVICES": ""})
    assert hidden.findings("gpu-hidden")
    state, reason = proof_state(load(cu118), detect_host())
    assert state == "proven"
    assert gpus[0].name in reason
