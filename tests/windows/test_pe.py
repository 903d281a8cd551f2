"""Reading NVIDIA's own DLLs, which needs no wine."""

import io
import random
import zipfile

import pytest

from gpu_env.programs.elf import BadElf
from gpu_env.programs.pe import PeReader
from gpu_env.vendors.nvidia import sonames


def reader(wheels, project, name):
    with zipfile.ZipFile(next(wheels.glob(f"*{project}*"))) as wheel:
        data = wheel.read(next(path for path in wheel.namelist() if path.endswith(name)))
    return PeReader(io.BytesIO(data), len(data))


@pytest.mark.index
def test_imports_exports_strings_and_kernels(wheels):
    runtime = reader(wheels, "runtime", "cudart64_12.dll")
    assert (runtime.linkage().machine, runtime.linkage().executable) == ("64-bit x86_64", False)
    assert "cudaMalloc" in runtime.symbols(defined=True)
    compiler = reader(wheels, "nvrtc", "nvrtc64_120_0.dll")
    assert "KERNEL32.dll" in compiler.linkage().needed
    assert "nvrtc-builtins64_126.dll" in compiler.library_strings(in_order=False)
    assert {"5.0", "9.0"} <= set(reader(wheels, "nvjpeg", ".dll").kernels().cubins)


@pytest.mark.index
def test_a_damaged_dll_is_called_so_and_raises_nothing_else(cudart):
    whole, chance, refused = cudart.read_bytes(), random.Random(27), 0
    for round in range(150):
        data = bytearray(whole[: chance.randrange(len(whole) // 2)] if round < 30 else whole)
        for _ in range(8 if round >= 30 else 0):
            data[chance.randrange(1024)] = chance.randrange(256)
        try:
            file = PeReader(io.BytesIO(data), len(data))
            file.linkage(), file.symbols(defined=True), file.library_strings(in_order=False)
        except BadElf:
            refused += 1
        else:
            assert round >= 30
    assert refused > 30


@pytest.mark.parametrize(
    ("name", "component", "majors", "is_of_one_release"),
    [
        ("cudart64_110.dll", "runtime", (11,), False),
        ("cudart64_12.dll", "runtime", (12,), False),
        ("nvrtc64_112_0.dll", "nvrtc", (11,), False),
        ("C:\\a b\\nvrtc64_130_0.DLL", "nvrtc", (13,), False),
        ("nvrtc-builtins64_120.dll", "nvrtc", (12,), True),
        ("C:/x/cufft64_11.dll", "cufft", (12,), False),
        ("cutensor.dll", "cutensor", (), False),
    ],
)
def test_what_a_dlls_name_says(name, component, majors, is_of_one_release):
    found = sonames.parse(name)
    assert (found.component, found.cuda_majors) == (component, majors)
    assert found.is_of_one_release == is_of_one_release and name.endswith(found.plain)
