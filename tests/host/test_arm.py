"""GPUs that exist only beside an Arm processor, and which Jetsons are served."""

import pytest

from gpu_env.host.detect import is_old_jetson
from gpu_env.model.host import Gpu, Host

THOR = """| NVIDIA-SMI 580.00   Driver Version: 580.00   CUDA Version: 13.0 |
|   0  NVIDIA Thor                   Off |   00000000:01:00.0 Off |   N/A |
"""
ORIN = """| NVIDIA-SMI {0}   Driver Version: {0}   CUDA Version: {1} |
|   0  Orin (nvgpu)                  N/A  | N/A              N/A |   N/A |
"""


@pytest.mark.parametrize(
    ("options", "platform"),
    [
        (["--gpu", "GB10"], "linux-aarch64"),
        (["--gpu", "GH200"], "linux-aarch64"),
        (["--gpu", "Jetson AGX Thor"], "linux-aarch64"),
        (["--arch", "8.7"], "linux-aarch64"),
        (["--gpu", "GH200", "--platform", "linux-x86_64"], "linux-x86_64"),
        (["--arch", "12.0,12.1", "--platform", "linux-x86_64"], "linux-x86_64"),
    ],
)
def test_such_a_gpu_implies_the_platform(cli, options, platform):
    wheels = cli("resolve", "--driver", "580", *options, "--json").json["wheels"]
    assert all(platform.partition("-")[2] in wheel["filename"] for wheel in wheels)


@pytest.mark.parametrize(
    ("report", "kind"), [(THOR, "cu130"), (ORIN.format("595.78", 13.2), "cu132")]
)
def test_jetpack_7_gets_cuda_13_and_never_12(cli, report, kind):
    plan = cli("resolve", "--for", "-", "--json", input=report).json
    assert plan["kind"] == kind and "aarch64" in plan["wheels"][0]["filename"]
    cli("resolve", "--for", "-", "--kind", "cu128", input=report, code=3)


def test_jetpack_6_is_refused_with_the_reason_and_the_cure(cli):
    report = ORIN.format("540.4.0", 12.6)
    error = cli("resolve", "--for", "-", "--json", input=report, code=3).json["error"]
    assert "JetPack 6" in error["cause"] and "JetPack 7" in error["hint"]


def test_a_jetson_of_unknown_age_is_planned_for_with_a_warning(cli):
    plan = cli("resolve", "--gpu", "Jetson Orin Nano", "--json").json
    assert plan["cuda"].startswith("13.") and "JetPack 7" in " ".join(plan["warnings"])


@pytest.mark.parametrize(
    ("file", "text", "nvidia", "is_old"),
    [
        ("etc/nv_tegra_release", "# R36 (release), REVISION: 4.3", Host(), True),
        ("etc/nv_tegra_release", "# R38 (release), REVISION: 2.0", Host("580.00"), False),
        ("proc/device-tree/compatible", "nvidia,tegra234", Host(cuda="12.6"), True),
        ("proc/device-tree/compatible", "nvidia,tegra264", Host("580.00"), False),
        ("other", "", Host(cuda="12.6", gpus=(Gpu("Orin", "8.7"),)), True),
    ],
)
def test_a_live_boards_age(tmp_path, file, text, nvidia, is_old):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    assert is_old_jetson(tmp_path, nvidia) == is_old
