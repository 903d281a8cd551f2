"""NVIDIA's real packages look like a toolkit to build systems, and their tools work."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.driver import no_real_driver
from tests.support.environments import real_wheelhouse
from tests.support.needs import require

pytestmark = [pytest.mark.index, pytest.mark.usefixtures("plain_shell"), no_real_driver]
slow = pytest.mark.slow

PROJECT = """cmake_minimum_required(VERSION 3.18)
project(probe CXX CUDA)
find_package(CUDAToolkit REQUIRED)
add_library(own SHARED own.cpp)
add_executable(by_cxx main.cpp)
add_executable(by_nvcc main.cu)
add_executable(by_name main.cu)
target_link_libraries(by_cxx own CUDA::nvjpeg CUDA::cudart_static)
target_link_libraries(by_nvcc own CUDA::nvjpeg)
target_link_libraries(by_name nvjpeg)
"""
MAIN = """#include <cstdio>
#include <nvjpeg.h>
int main() { int major; nvjpegGetProperty(MAJOR_VERSION, &major); printf("%d", major); }
"""


def install(cli, kind, components, *more):
    options = ["--kind", kind, "--only", components, "--force"]
    sources = ["--wheelhouse", real_wheelhouse(*options), "--offline"]
    return Path(cli("install", *options, *sources, "--no-smoke", "--json", *more).json["prefix"])


def libraries_of(program):
    return subprocess.check_output(["ldd", program], env={"PATH": os.defpath}, text=True)


@pytest.mark.parametrize(
    ("kind", "components"),
    [
        ("cu126", "compiler,nvjpeg"),
        pytest.param("cu130", "compiler,nvjpeg", marks=slow),
        pytest.param("cu135", "compiler,nvjpeg,gcc", marks=slow),
    ],
)
def test_what_cmake_builds_starts_outside_also_after_an_addition(cli, tmp_path, kind, components):
    require("cmake", "make", "g++")
    prefix = install(cli, kind, components)
    files = {"CMakeLists.txt": PROJECT, "main.cpp": MAIN, "main.cu": MAIN, "own.cpp": "int own;"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    cli("run", "cmake", "-B", "build", "-DCMAKE_CUDA_ARCHITECTURES=80")
    cli("run", "cmake", "--build", "build")
    install(cli, kind, "nvfatbin")
    cli("gc")
    (tmp_path / "main.cpp").touch()
    cli("run", "cmake", "--build", "build")
    for name in ("by_cxx", "by_nvcc", "by_name"):
        program = tmp_path / "build" / name
        assert f"=> {prefix}/lib/libnvjpeg" in libraries_of(program)
        assert subprocess.check_output([program], env={}, text=True) == kind[2:4]


def test_the_compiler_brings_small_headers_and_pkg_config_finds_them(cli, tmp_path):
    require("pkg-config", "g++")
    prefix = install(cli, "cu126", "compiler")
    headers = ("cuda.h", "cuda_profiler_api.h", "nvml.h", "nvtx3/nvToolsExt.h")
    source = "".join(f"#include <{name}>\n" for name in headers)
    (tmp_path / "a.cpp").write_text(
        source + "int main() { return cuInit(0) + nvmlInit() + cudaProfilerStart(); }"
    )
    names = ("cuda-12.6", "cudart-12.6", "nvidia-ml")
    query = ["pkg-config", "--cflags", "--libs", *names]
    environ = {"PATH": os.defpath, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    flags = subprocess.check_output(query, env=environ, text=True).split()
    subprocess.run(["g++", "a.cpp", *flags], cwd=tmp_path, env={"PATH": os.defpath}, check=True)
    assert cli("run", "pkg-config", "--modversion", *names).out.split() == ["12.6"] * 3
    cli("run", "pkg-config", "--exists", "cublas", code=1)
    cli("run", "nvcc", "a.cpp", "-lcuda", "-lnvidia-ml")
    assert "libnvidia-ml.so.1 => not found" in cli("run", "ldd", "a.out").out

    parts = json.loads((prefix / "version.json").read_text())
    assert parts["cuda"] == {"name": "CUDA SDK", "version": "12.6.77"}
    assert parts["cuda_nvcc"]["version"] == "12.6.85" and "libcublas" not in parts


def test_meson_finds_the_toolkit(cli, tmp_path):
    require("meson", "ninja", "g++")
    prefix = install(cli, "cu126", "compiler,nvjpeg")
    (tmp_path / "main.cpp").write_text(MAIN)
    (tmp_path / "meson.build").write_text(
        "project('probe', 'cpp')\n"
        "executable('probe', 'main.cpp', dependencies: dependency('cuda', modules: ['nvjpeg']))\n"
    )
    cli("run", "meson", "setup", "build")
    cli("run", "ninja", "-C", "build")
    assert f"=> {prefix}/" in libraries_of(tmp_path / "build/probe")


@pytest.mark.parametrize(
    ("command", "lacking"),
    [("g++ -c a.cpp", "nvcc,cccl"), ("nvcc -c a.cpp", "compiler")],
)
def test_one_fix_lets_a_bare_runtime_build(cli, tmp_path, command, lacking):
    require("g++")
    install(cli, "cu126", "runtime")
    (tmp_path / "a.cpp").write_text("#include <cuda_runtime.h>\n#include <cuda_fp16.h>")
    env = {"PATH": os.defpath}
    cli("run", "sh", "-c", f"{command} > log 2>&1 || exit 9", code=9, env=env)
    findings = cli("doctor", "--log", "log", "--json", code=1).json["findings"]
    assert findings[0]["steps"][0]["run"][2:4] == ["--with", lacking]
    install(cli, "cu126", lacking)
    cli("run", "sh", "-c", command, env=env)


@pytest.mark.parametrize(
    ("command", "component"),
    [
        ("nvcc -c a.cu -include nvjpeg.h", "nvjpeg"),
        ("nvcc a.cu -lnvfatbin", "nvfatbin"),
        ("nvcc -cubin a.cu && cuobjdump -sass a.cubin", "tools"),
    ],
)
def test_doctors_fix_adds_only_the_component_that_a_build_lacks(cli, tmp_path, command, component):
    require("g++")
    prefix = install(cli, "cu126", "compiler", "--name", "mine")
    before = set(json.loads((prefix / "gpu-env.json").read_text())["owners"].values())
    (tmp_path / "a.cu").write_text("__global__ void f() {}\nint main() {}")
    cli("run", "sh", "-c", f"({command}) > log 2>&1 || exit 9", code=9)

    (finding,) = cli("doctor", "--log", "log", "--json", code=1).findings("toolkit-missing")
    assert f"mine lacks {component}" in finding["summary"]
    fix = finding["steps"][0]["run"]
    assert fix[fix.index("--with") + 1] == component
    wheels = real_wheelhouse("--kind", "cu126", "--only", component, "--force")
    cli(*fix[1:], "--wheelhouse", wheels, "--offline", "--no-smoke")
    cli("run", "sh", "-c", command)
    after = set(json.loads((prefix / "gpu-env.json").read_text())["owners"].values())
    assert after == {*before, component}


@pytest.mark.parametrize(
    ("kind", "components"),
    [
        ("cu126", "compiler,tools"),
        *(
            pytest.param(kind, "nvrtc,debugger", marks=slow)
            for kind in ("cu121", "cu124", "cu128", "cu130", "cu132", "cu135")
        ),
    ],
)
def test_the_disassembler_shows_our_kernel_and_fails_without_nvdisasm(cli, kind, components):
    require("g++")
    prefix = install(cli, kind, components)
    tools = ["nvprune", "compute-sanitizer"] + ["cuda-gdb"] * ("debugger" in components)
    for tool in tools:
        assert "NVIDIA" in cli("run", tool, "--version").out
    assert cli("run", "cu++filt", "_Z1fPi").out == "f(int *)\n"
    smoke = ("smoke", "--only", "disassembler,sanitizer", "--json")
    result = cli(*smoke, code=5)
    assert [finding["status"] for finding in result.json["findings"]] == ["pass", "skip"]

    size = (prefix / "bin/nvdisasm").stat().st_size
    (prefix / "bin/nvdisasm").unlink()
    (prefix / "bin/nvdisasm").write_bytes(b"#!/bin/sh\nexit\n".ljust(size))
    (prefix / "bin/nvdisasm").chmod(0o555)
    (finding,) = cli(*smoke, code=1).findings("disassembler")
    assert finding["status"] == "fail"


@slow
def test_our_gcc_links_the_systems_libraries(cli, tmp_path):
    if not os.path.exists("/usr/include/zlib.h"):
        pytest.skip("needs zlib's header")
    install(cli, "cu130", "compiler,gcc")
    source = "#include <stdio.h>\n#include <zlib.h>\n"
    source += 'int main() { printf("%lx", crc32(0, (Bytef *) "a", 1)); }'
    for compiler, name in (("gcc", "a.c"), ("nvcc", "a.cu")):
        (tmp_path / name).write_text(source)
        cli("run", compiler, name, "-lz")
        cli("run", compiler, name, "-lz", "-L/usr/lib/x86_64-linux-gnu")
        assert subprocess.check_output([tmp_path / "a.out"], env={}) == b"e8b7be43"


@slow
@pytest.mark.parametrize("kind", ["cu126", "cu128", "cu129", "cu131"])
def test_the_static_libraries_link(cli, kind):
    require("g++")
    install(cli, kind, "compiler,static")
    (finding,) = cli("smoke", "--only", "static", "--json", code=5).findings("static")
    assert finding["status"] == "pass"
