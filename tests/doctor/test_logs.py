"""Pasted errors and job logs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_env.catalog.kinds import load_catalog
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.diagnoses.ranking import diagnose
from gpu_env.doctor.logs import read_log
from gpu_env.model.driver import DriverProbe
from gpu_env.model.host import Gpu, Host
from tests.support.environments import make_environment
from tests.support.programs import executable, failures, library, mapped

CANNOT_OPEN = "cannot open shared object file: No such file or directory"
AT_START = "error while loading shared libraries"
CATALOG = load_catalog()
MISSING = {
    f"./a.out: {AT_START}: libcublas.so.11: {CANNOT_OPEN}": "libcublas.so.11",
    f"x: {AT_START}: libcufft.so.10: Kann die Datei nicht öffnen": "libcufft.so.10",
    f"OSError: libcudart-e409450e.so.11.0: {CANNOT_OPEN}": "libcudart-e409450e.so.11.0",
    "Could not load library libcudnn_ops_infer.so.8. Error: gone": "libcudnn_ops_infer.so.8",
    "W dso_loader.cc:64] Could not load dynamic library 'libcusolver.so.11'": "libcusolver.so.11",
    "RuntimeError: Library libcublas.so.12 is not found or cannot be loaded": "libcublas.so.12",
    "Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9.1}": "libcudnn_ops.so.9",
    "nvrtc: error: failed to open libnvrtc-builtins.so.11.8.": "libnvrtc-builtins.so.11.8",
    "\tlibnvJitLink.so.12 => not found": "libnvJitLink.so.12",
    f"\x1b[31mImportError\x1b[0m: \x1b[1mlibcudnn.so\x1b[0m: {CANNOT_OPEN}": "libcudnn.so",
    f"İİİ libcudnn.so.8: {CANNOT_OPEN.upper()}": "libcudnn.so.8",
}
CAUSES = {
    f"ImportError: libcuda.so.1: {CANNOT_OPEN}": "driver-missing",
    "RuntimeError: Found no NVIDIA driver on your system.": "driver-missing",
    "failed call to cuInit: CUDA_ERROR_STUB_LIBRARY": "driver-stub",
    "cuInit failed: 34": "driver-stub",
    "Error 803: system has unsupported display driver / cuda driver combination": "driver-mismatch",
    "Failed to initialize NVML: Driver/library version mismatch": "driver-mismatch",
    "Error 804: forward compatibility was attempted on non supported HW": "driver-mismatch",
    "cudaGetDeviceCount returned 802": "driver-not-ready",
    "CUDA unknown error - this may be due to an incorrectly set up environment": "driver-not-ready",
    "CUDA driver version is insufficient for CUDA runtime version": "driver-too-old",
    "the provided PTX was compiled with an unsupported toolchain.": "driver-too-old",
    "CUDA error: no CUDA-capable device is detected": "gpu-hidden",
    "no kernel image is available for execution on the device": "gpu-unsupported",
    "torch.OutOfMemoryError: CUDA out of memory.": "gpu-busy",
    "/lib64/libm.so.6: version `GLIBC_2.27' not found (required by x.so)": "host-unsupported",
    "libcublas.so.11: version `libcublas.so.11' not found": "library-wrong-major",
    "undefined symbol: __nvJitLinkAddData_12_1, version libnvJitLink.so.12": "library-shadowed",
    "libcudnn_cnn_train.so.8: undefined symbol: _ZN5cudnn3cnn5inferEv": "library-shadowed",
    "symbol cublasLtGetStatusString version libcublasLt.so.11 not defined in": "library-shadowed",
    "INTERNAL: libdevice not found at ./libdevice.10.bc": "compiler-data-missing",
    'catastrophic error: cannot open source file "cuda_fp16.h"': "compiler-data-missing",
    "clGetPlatformIDs failed: PLATFORM_NOT_FOUND_KHR": "opencl-no-icd",
}


def judge(text):
    host = Host("535.104.05", "12.2", (Gpu("A100", "8.0"),), "linux-x86_64", "2.28")
    driver = DriverProbe("libcuda.so.1", "/lib64/libcuda.so.1", status=0)
    findings = diagnose(Evidence(host, CATALOG, driver, log=read_log(text)))
    return [finding for finding in findings if finding.id != "driver"]


@pytest.mark.parametrize(("line", "name"), MISSING.items())
def test_the_name_of_a_missing_library(line, name):
    assert read_log(f"epoch 1\n{line}\ndone\n").missing == (name,)


@pytest.mark.parametrize(("line", "id"), CAUSES.items())
def test_the_cause_of_a_message(line, id):
    [finding] = judge(f"epoch 1\n{line}\ndone\n")
    assert (finding.id, finding.status) == (id, "fail") and finding.fix


def test_a_healthy_log_raises_no_alarm():
    text = (
        "Loaded libcublas.so.11\nCUDA 12.2, status 0\nError 34 in step 999\ncuda:0 returned 100\n"
    )
    assert [(finding.id, finding.status) for finding in judge(text)] == [("log", "skip")]


@pytest.mark.parametrize(
    "line",
    [
        "cudaErrorInvalidDeviceFunction",
        "cuda_device_count returned 2",
    ],
)
def test_words_that_only_look_like_an_error(line):
    assert read_log(line).messages == ()


@pytest.mark.parametrize("symbol", ["curl_easy_init", "cur_term", "nvme_scan"])
def test_any_undefined_symbol_is_explained_and_not_taken_for_cudas(symbol):
    [finding] = judge(f"ext.so: undefined symbol: {symbol}")
    assert finding.id == "extension-mismatch" and "CUDA" not in finding.summary + finding.fix


def test_a_missing_driver_explains_what_follows():
    text = f"libcuda.so.1: {CANNOT_OPEN}\ndriver version is insufficient\nCUDA_ERROR_NO_DEVICE"
    assert [finding.id for finding in judge(text)] == ["driver-missing"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_log_as_people_save_it_is_mended(tmp_path, first, paste, encoding):
    text = f"é$ python a.py\r\nlibcudnn_ops_infer.so.8: {CANNOT_OPEN}\r\n"
    (tmp_path / "job.log").write_bytes(text.encode(encoding))
    finding = first("library-missing", "--log", "job.log")
    assert "libcudnn_ops_infer.so.8" in finding["summary"] and "--cudnn 8" in finding["fix"]


def test_a_log_that_starts_with_a_hole(tmp_path, first):
    (tmp_path / "job.log").write_text("\0" * 4096 + f"\nlibcudnn.so.8: {CANNOT_OPEN}\n")
    assert "libcudnn.so.8" in first("library-missing", "--log", "job.log")["summary"]


def test_the_fix_for_a_log_works(tmp_path, first, paste):
    program = executable(tmp_path / "main", needs=["libcublas.so.11"])
    finding = first("library-missing", "--log", "-", input=f"libcublas.so.11: {CANNOT_OPEN}")
    assert mapped(paste(f"{finding['fix']} && {program}"), "libcublas")


@pytest.mark.parametrize("has_driver", [True, False], ids=["GPU node", "login node"])
def test_the_fix_for_a_compiler_keeps_what_is_in_use(
    tmp_path, first, paste, driver_535, has_driver
):
    env = driver_535 if has_driver else None
    paste("gpu-env install --kind cu118 --only cudnn,nvtx")
    program = executable(tmp_path / "main", needs=["libcudnn.so.8", "libnvToolsExt.so.1"])
    fix = first("compiler-data-missing", "--log", "-", input="libdevice not found", env=env)["fix"]
    after = paste(f'{fix} && {program} && ls "$CUDA_ROOT/nvvm/libdevice"', env)
    assert mapped(after, "libcudnn") and "libdevice.10.bc" in after


def test_the_fix_for_a_compiler_serves_the_program_that_is_named(tmp_path, first):
    library(tmp_path / "lib/libcublas.so.11")
    program = executable(tmp_path / "main", needs=["libcublas.so.11"], rpath="$ORIGIN/lib")
    finding = first("compiler-data-missing", program, "--log", "-", input="libdevice not found")
    assert f"--for-binary {program} --kind cu118 --with nvcc" in finding["fix"]


def test_a_fix_takes_no_name_that_is_in_use(tmp_path, first, paste):
    make_environment(tmp_path, "cu130", "--name", "cu118", cuda="13.0")
    finding = first("library-missing", "--log", "-", input=f"libcublas.so.11: {CANNOT_OPEN}")
    assert paste(f"{finding['fix']} && printenv GPU_ENV").endswith("/cu118-2\n")


def test_the_real_loaders_message_gives_the_programs_own_findings(tmp_path, cli, paste):
    program = executable(tmp_path / "my app/main", needs=["libcublas.so.11", "libcufft.so.10"])
    log = paste(f"'{program}'", code=127)
    from_log = cli("doctor", "--json", "--log", "-", input=log, code=1).json
    assert from_log == cli("doctor", "--json", program, code=1).json


def test_a_library_that_the_job_lacked_and_this_shell_has(tmp_path, cli):
    env = {"LD_LIBRARY_PATH": library(tmp_path / "lib/libcublas.so.11").parent}
    log = f"libcublas.so.11: {CANNOT_OPEN}"
    result = cli("doctor", "--json", "--log", "-", input=log, env=env, code=1)
    assert failures(result) == ["library-off-path"]


def test_a_huge_log_is_refused_with_a_way_on(tmp_path, cli):
    with open(tmp_path / "huge.log", "wb") as log:
        log.truncate(50 << 30)
    assert "tail -c" in cli("doctor", "--log", "huge.log", code=2, timeout=60).err
    (tmp_path / "huge.log").unlink()


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    "unit", ["lib", "cuda", "symbol a", "\x1b[", ": cannot open shared object", "failed to open /"]
)
def test_one_endless_line_is_no_hang(unit):
    assert read_log(unit * (2_000_000 // len(unit))).missing == ()


_PIECES = [piece for line in (*MISSING, *CAUSES) for piece in line.split(" ")]


@given(st.lists(st.sampled_from([*_PIECES, *MISSING, *CAUSES, "\n", " "]) | st.text(max_size=8)))
def test_any_text_gives_findings_or_none(pieces):
    text = "".join(pieces)
    log = read_log(text)
    assert all(".so" in name for name in log.missing)
    assert all(finding.summary.isprintable() for finding in judge(text))
    assert "libcurand.so.10" in read_log(f"{text}\nlibcurand.so.10: {CANNOT_OPEN}").missing
