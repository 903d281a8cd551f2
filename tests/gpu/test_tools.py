"""The sanitizer, the debugger and the profiler work on a real GPU."""

import pytest

pytestmark = pytest.mark.gpu

SOURCE = """#include <cstdio>
__global__ void shift(int *words) {
    int index = threadIdx.x + 1;
    words[index] = index;
}
int main() {
    int *words;
    cudaMalloc(&words, 32 * sizeof(int));
    shift<<<1, 32>>>(words);
    cudaDeviceSynchronize();
}
"""


@pytest.fixture(scope="module")
def tools(install, adopt):
    only = "compiler,debugger,nsight"
    return install("--kind", "cu130", "--only", only, "--name", "tools", *adopt)


def test_smoke_proves_each_tool(cli, tools):
    only = "disassembler,sanitizer,debugger,nsight"
    findings = cli("smoke", "--env", tools, "--only", only, "--device=0", "--json").json["findings"]
    print(*(finding["summary"] for finding in findings), sep="\n")
    assert {f["id"]: f["status"] for f in findings} == dict.fromkeys(only.split(","), "pass")


def test_each_tool_works_on_a_kernel_that_our_nvcc_built(cli, tools, tmp_path):
    def run(*command, code=0):
        return cli("run", "--env", tools, "--", *command, code=code).out

    (tmp_path / "a.cu").write_text(SOURCE)
    run("nvcc", "-g", "-G", "-arch=native", "a.cu")
    assert "a.cu:4" in run("compute-sanitizer", "--error-exitcode=7", "./a.out", code=7)
    commands = ("break a.cu:4", "run", "cuda thread 5", "print index", "kill")
    assert "$1 = 6" in run("cuda-gdb", "-batch", *(f"-ex={line}" for line in commands), "./a.out")
    assert "Achieved Occupancy" in run("ncu", "--clock-control", "none", "./a.out")
