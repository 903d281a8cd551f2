"""The reports that issue forms ask for, as descriptions of a host."""

from pathlib import Path

import pytest

from gpu_env.host.descriptions.reader import read_descriptions

REPORTS = Path(__file__).parents[1] / "data/reports"
VLLM = """Collecting environment information...
OS                           : Ubuntu 22.04.5 LTS (aarch64)
Libc version                 : glibc-2.35
PyTorch version              : 2.8.0+cu128
CUDA runtime version         : 11.5.119
GPU models and configuration : GPU 0: NVIDIA L4
Nvidia driver version        : 570.124.06
NVIDIA_REQUIRE_CUDA=cuda>=12.8 brand=tesla,driver>=470
"""
CLINFO = """Number of platforms                               1
  Platform Version                                OpenCL 3.0 CUDA 12.2.148
  Device Name                                     Quadro X
  Device Vendor                                   NVIDIA Corporation
  Device Vendor ID                                0x10de
  Driver Version                                  535.104.05
  Device Type                                     GPU
  Compute Capability (NV)                         7.5
  Device Name                                     Intel(R) UHD Graphics 630
  Device Vendor                                   Intel(R) Corporation
  Driver Version                                  22.43.24595
  Device Type                                     GPU
NULL platform behavior
    Device Name                                   Quadro X
"""


def reading(text):
    [host] = read_descriptions(text, "a paste")
    return host.driver, [gpu.arch for gpu in host.gpus]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vgpu", ("525.125.06", ["8.0"])),
        ("torch-collect-env", ("570.124.06", ["12.0", "12.0"])),
        ("devicequery", (None, ["8.6"])),
        ("clinfo-amd", (None, [])),
    ],
)
@pytest.mark.parametrize(
    "saved", [str, str.lower, lambda text: f"$ x\r\n{text}".replace("\n", "\r\n")]
)
def test_a_public_paste(name, expected, saved):
    assert reading(saved((REPORTS / f"host-{name}.txt").read_text())) == expected


def test_vllms_form():
    [host] = read_descriptions(VLLM, "a paste")
    assert (host.glibc, host.platform, host.cuda) == ("2.35", "linux-aarch64", None)
    assert reading(VLLM) == ("570.124.06", ["8.9"])


def test_clinfo_with_two_vendors():
    [host] = read_descriptions(CLINFO, "a paste")
    assert (host.cuda, host.other_gpus) == ("12.2", ("Intel(R) UHD Graphics 630",))
    assert reading(CLINFO) == ("535.104.05", ["7.5"])


def test_a_form_beside_nvidia_smi_is_one_machine():
    table = "| NVIDIA-SMI 570.124.06  Driver Version: 570.124.06  CUDA Version: 12.8 |\n"
    assert reading(VLLM + table) == ("570.124.06", ["8.9"])


def test_a_jetson_and_a_login_node(cli):
    orin = 'Detected 1 CUDA Capable device(s)\nDevice 0: "Orin"\n'
    assert "Jetson needs JetPack 7" in cli("detect", "--for", "-", input=orin).err
    assert "login node" in cli("detect", "--for", "-", input="PyTorch version: 2.8.0\n").err
