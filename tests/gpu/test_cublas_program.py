"""A user's cuBLAS 11 program computes on the GPU from an export, and after `doctor`'s fix."""

import os
import re
import shlex
import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

SOURCE = r"""
#include <stdio.h>
#include <cublas_v2.h>
#include <cuda_runtime.h>
int main(void) {
    float host[100], *device, dot = 0;
    cublasHandle_t blas;
    for (int i = 0; i < 100; i++) host[i] = i;
    if (cudaMalloc((void **)&device, sizeof host) || cublasCreate(&blas)) return 1;
    cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
    if (cublasSdot(blas, 100, device, 1, device, 1, &dot)) return 1;
    printf("%.0f on the GPU\n", dot);
    return fflush(stdout);
}
"""
ANSWER = f"{sum(i * i for i in range(100))} on the GPU\n"
FORGIVING = """
import ctypes, sys
try: ctypes.CDLL(sys.argv[1] + "blas.so.11"), ctypes.CDLL(sys.argv[2]).main()
except OSError: print("on the CPU")
"""


@pytest.fixture
def prefix(install, tmp_path):
    return install(
        "--kind", "cu118", "--only", "runtime,cublas,nvcc", "--prefix", tmp_path / "cuda"
    )


def build(prefix, output, *options):
    command = ["gcc", *options, "-x", "c", "-", "-o", output, f"-I{prefix}/include"]
    command += [f"-L{prefix}/lib", f"-Wl,-rpath-link,{prefix}/lib", "-lcublas", "-lcudart"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return output


def test_a_moved_export_computes(cli, prefix, tmp_path):
    program = build(prefix, tmp_path / "dot")
    cli("export", tmp_path / "cuda.tar", "--env", prefix, "--for-binary", program)
    (tmp_path / "moved").mkdir()
    subprocess.run(["tar", "xf", tmp_path / "cuda.tar", "-C", tmp_path / "moved"], check=True)
    done = subprocess.run(
        [tmp_path / "moved/run", program],
        env={**os.environ, "LD_DEBUG": "libs"},
        capture_output=True,
        text=True,
    )
    assert done.stdout == ANSWER
    assert f"calling init: {tmp_path}/moved/lib/libcublas.so.11" in done.stderr


def test_a_silent_turn_to_the_cpu_is_found_and_mended(cli, prefix, tmp_path):
    library = build(prefix, tmp_path / "libdot.so", "-shared", "-fPIC")
    run = ["--json", "--run", "--", sys.executable, "-c", FORGIVING, "libcu", library]
    before = cli("doctor", *run, code=1)
    assert "on the CPU" in before.err
    first = before.json["findings"][0]
    # The second is for a host that has a later cuBLAS of its own.
    assert first["id"] in ("library-missing", "library-wrong-major")
    assert "libcublas.so.11" in first["summary"]

    after = cli("run", "--env", prefix, "--", sys.executable, "-m", "gpu_env", "doctor", *run)
    assert ANSWER in after.err
    assert [finding["status"] for finding in after.findings("run")] == ["pass"]


def test_a_fix_is_tested_on_the_gpu_and_starts_the_job_once(cli, prefix, tmp_path):
    program = build(prefix, tmp_path / "dot")
    (tmp_path / "job.sh").write_text(f"echo started >> starts\n{program}\n")
    wheelhouse = os.environ.get("GPU_TEST_WHEELHOUSE")
    sources = {"GPU_ENV_WHEELHOUSE": wheelhouse, "GPU_ENV_OFFLINE": "true"} if wheelhouse else {}
    usual = cli("install", "--kind", "cu130", "--only", "runtime", "--json", env=sources).json

    fixed = cli("doctor", "--fix", "--run", "--", "sh", "job.sh", env=sources)
    assert re.search(r"(?m)^pass  .*\bcublas\b.* on .*\(GPU 0\)", fixed.err)
    assert (tmp_path / "starts").read_text() == "started\n"
    assert cli("run", "--", "printenv", "GPU_ENV").out == f"{usual['prefix']}\n"
    start = re.search(r"start it with: gpu-env (.*)", fixed.err)[1]
    assert cli(*shlex.split(start)).out == ANSWER
