"""Detecting this machine, with a stand-in driver and a folder in place of `/`."""

import os
from pathlib import Path

import pytest

from gpu_env.host.detect import detect_host
from gpu_env.host.driver import probe_driver
from gpu_env.model.driver import Device
from gpu_env.model.errors import InputError
from gpu_env.model.host import Gpu
from tests.support.driver import no_real_driver, stand_in_driver
from tests.support.nvml import stand_in_nvml

SAMPLES = Path(__file__).parents[1] / "data" / "hosts"
A100, V100 = ("NVIDIA A100-SXM4-40GB", "8.0"), ("Tesla V100-SXM2-32GB", "7.0")
MODULE = "sys/module/nvidia/version"


@pytest.fixture
def detect(tmp_path, monkeypatch):
    """Detect with these files under `/`, and with a stand-in driver if any option is given."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def detect(files=None, must_start=True, **driver):
        for name, text in (files or {}).items():
            path = tmp_path / "root" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        if driver:
            for name, value in stand_in_driver(tmp_path / "driver", **driver).items():
                monkeypatch.setenv(name, value)
        return detect_host(root=tmp_path / "root", must_start=must_start)

    return detect


def brief(host):
    return host.driver, host.cuda, [(gpu.name, gpu.arch) for gpu in host.gpus]


def test_the_probe_gives_the_evidence(tmp_path):
    variables = stand_in_driver(tmp_path / "lib", gpus=[A100, V100])
    (tmp_path / MODULE).parent.mkdir(parents=True)
    (tmp_path / MODULE).write_text("550.144.03\n")
    probe = probe_driver(env={**variables, "CUDA_VISIBLE_DEVICES": "1"}, root=tmp_path)
    assert probe.library == str(tmp_path / "lib" / "libcuda.so.1")
    assert (probe.library_version, probe.kernel_version) == ("535.104.05", "550.144.03")
    assert (probe.status, probe.cuda, probe.failure) == (0, "12.2", None)
    assert probe.devices == (Device(0, *V100),)


def test_the_probe_says_why_a_library_does_not_load(tmp_path):
    assert "cannot open" in probe_driver("libcuda-absent.so.1").load_error
    (tmp_path / "libcuda.so.1").touch()
    assert "too short" in probe_driver(env={"LD_LIBRARY_PATH": str(tmp_path)}).load_error


def test_the_probe_loads_what_only_the_loader_knows_of():
    assert "undefined symbol: cuInit" in probe_driver("libm.so.6", env={}).load_error


def test_the_command_describes_this_host(cli, tmp_path):
    variables = stand_in_driver(tmp_path, gpus=[A100, A100])
    found = cli("detect", "--json", env=variables).json
    assert found["gpus"] == [{"name": A100[0], "arch": "8.0"}] * 2
    assert found["glibc"] == os.confstr("CS_GNU_LIBC_VERSION").split()[1]
    assert found["platform"] == f"linux-{os.uname().machine}"
    assert f"2 x {A100[0]}" in cli("detect", env=variables).out


def test_only_a_library_whose_word_beats_the_table(detect):
    host = detect(smi=False, cuda="12.6", gpus=[("NVIDIA Novel", "12.1")])
    assert brief(host) == ("535.104.05", "12.6", [("NVIDIA Novel", "12.1")])
    assert not host.warnings and not host.described


@no_real_driver
@pytest.mark.parametrize("compute_cap", [True, False])
def test_only_nvidia_smi(detect, compute_cap):
    host = detect(library=False, driver="470.82.01", gpus=[V100], compute_cap=compute_cap)
    assert brief(host) == ("470.82.01", "11.4", [V100])


@no_real_driver
@pytest.mark.parametrize(
    "version",
    [
        {MODULE: "570.86.15\n"},
        {"proc/driver/nvidia/version": (SAMPLES / "proc-open.txt").read_text(encoding="utf-8")},
    ],
)
def test_only_the_kernel_as_in_a_container_without_the_gpu_flag(detect, version):
    information = {"proc/driver/nvidia/gpus/0000:07:00.0/information": "Model: \t\t Tesla T4\n"}
    host = detect(version | information)
    assert brief(host) == ("570.86.15", "12.8", [("Tesla T4", "7.5")])
    assert "not its library" in host.warnings[0]


@no_real_driver
def test_no_gpu_is_no_trouble_and_starts_no_process(detect, monkeypatch):
    monkeypatch.delattr("subprocess.Popen")
    host = detect()
    assert (*brief(host), host.warnings, host.unsupported) == (None, None, [], (), None)


@no_real_driver
def test_wsl2_has_no_module_and_keeps_nvidia_smi_off_the_path(detect, tmp_path):
    assert brief(detect(smi=False, filename="libcuda.so.1.1")) == (None, "12.2", [A100])
    stand_in_driver(tmp_path / "root/usr/lib/wsl/lib", library=False, driver="537.13")
    assert brief(detect()) == ("537.13", "12.2", [A100])


def test_a_stub_is_no_driver(detect):
    host = detect(status=34)
    assert brief(host) == (None, None, [])
    assert "stub" in host.warnings[0]


def test_a_mismatch_reports_the_kernels_driver(detect):
    host = detect({MODULE: "530.30.02"}, status=803)
    assert host.driver == "530.30.02"
    assert "803" in host.warnings[0] and "version mismatch" in host.warnings[1]


def test_a_hung_driver_and_nvidia_smi_time_out(detect):
    host = detect(hang=True)
    assert brief(host) == ("535.104.05", "12.2", [])
    assert ["timed out" in warning for warning in host.warnings] == [True, True]


def test_a_hung_kernel_module_times_out(detect, tmp_path, monkeypatch):
    folder = tmp_path / "root/proc/driver/nvidia/gpus/0000:07:00.0"
    folder.mkdir(parents=True)
    os.mkfifo(folder / "information")
    monkeypatch.setenv("GPU_ENV_DRIVER_TIMEOUT", "1")
    assert "kernel module timed out" in detect(gpus=[]).warnings[-1]


def test_a_crashing_driver_leaves_nvidia_smi(detect):
    host = detect(crash=True)
    assert brief(host) == ("535.104.05", "12.2", [A100])
    assert "SIGABRT" in host.warnings[0]


@pytest.mark.parametrize(("visible", "warnings"), [("", 1), ("-1", 1), ("1", 0)])
def test_hidden_gpus_still_count(detect, monkeypatch, visible, warnings):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    host = detect(smi=False, gpus=[A100, V100])
    assert brief(host)[2] == [A100, V100]
    assert sum("CUDA_VISIBLE_DEVICES" in warning for warning in host.warnings) == warnings


def test_a_mig_instance_hides_no_other_gpu(detect, tmp_path):
    detect(smi=False, gpus=[(f"{A100[0]} MIG 1g.5gb", "8.0")])
    assert detect(library=False, gpus=[A100, V100]).gpus == (Gpu(*A100), Gpu(*V100))


@no_real_driver
def test_gpus_on_the_pci_bus(detect):
    devices = [
        ("0x030000", "0x1002", "0x73bf"),
        ("0x120000", "0x1002", "0x74a1"),
        ("0x030000", "0x8086", "0x56a0"),
        ("0x030200", "0x10de", "0x20b0"),
        ("0x030000", "0x1a03", "0x2000"),
        ("0x120000", "0x8086", "0x7d1d"),
        ("0x020000", "0x8086", "0x1521"),
    ]
    files = {
        f"sys/bus/pci/devices/0000:0{slot}:00.0/{name}": f"{value}\n"
        for slot, device in enumerate(devices)
        for name, value in zip(("class", "vendor", "device"), device, strict=True)
    }
    files["usr/share/misc/pci.ids"] = "#\n1002  AMD\n\t73bf  Navi 21\n1003  Other\n\t74a1  Wrong\n"
    host = detect(files)
    assert host.other_gpus == ("AMD Navi 21", "AMD GPU [1002:74a1]", "Intel GPU [8086:56a0]")
    assert host.gpus == () and "no NVIDIA driver is loaded" in host.warnings[0]


@no_real_driver
def test_a_jetson_gets_no_cuda_from_the_table(detect):
    host = detect({"etc/nv_tegra_release": "# R36 (release)", MODULE: "540.4.0"})
    assert (host.driver, host.cuda) == ("540.4.0", None) and "Jetson" in host.unsupported


def test_musl(detect, monkeypatch):
    def refuse(name):
        raise OSError(22, "Invalid argument")

    monkeypatch.setattr(os, "confstr", refuse)
    host = detect()
    assert host.glibc is None and "musl" in host.unsupported


@pytest.mark.parametrize("seconds", ["0", "-1", "soon", "nan"])
def test_a_wrong_time_limit_is_refused(detect, monkeypatch, seconds):
    monkeypatch.setenv("GPU_ENV_DRIVER_TIMEOUT", seconds)
    with pytest.raises(InputError, match="GPU_ENV_DRIVER_TIMEOUT"):
        detect(smi=False)


@pytest.mark.parametrize(
    ("module", "on_start", "on_handle", "expected"),
    [
        ("535.104.05", "", "", [("A100", "8.0")]),
        ("535.54.03", "", "", [V100]),
        ("535.104.05", "return 18", "", [V100]),
        ("535.104.05", "", "return 4", [V100]),
        ("535.104.05", "", "return 15", [V100]),
    ],
)
def test_a_plan_takes_nvmls_word_only_where_all_is_well(
    detect, tmp_path, module, on_start, on_handle, expected
):
    stand_in_nvml(tmp_path / "driver", on_start=on_start, on_handle=on_handle)
    assert brief(detect({MODULE: module}, False, gpus=[V100])) == (module, "12.2", expected)
    assert brief(detect({MODULE: module}, True))[2] == [V100]
