"""Faults of the driver, the GPU and the system, through a compiled stand-in driver."""

import os
from dataclasses import replace

import pytest

from gpu_env.catalog.kinds import load_catalog
from gpu_env.doctor.diagnoses.evidence import Evidence, Machine
from gpu_env.doctor.diagnoses.ranking import diagnose
from gpu_env.doctor.machine import read_machine
from gpu_env.doctor.report import doctor
from gpu_env.host.detect import detect_host
from gpu_env.model.driver import DriverProbe
from gpu_env.model.host import Gpu, Host
from gpu_env.model.program import Copy
from tests.support.driver import no_real_driver, stand_in_driver
from tests.support.programs import executable, failures, library, mapped
from tests.support.users import ALICE, public_folder

A100 = Host("535.104.05", "12.2", (Gpu("NVIDIA A100", "8.0"),), "linux-x86_64", "2.28")
WORKING = DriverProbe("libcuda.so.1", "/lib64/libcuda.so.1", status=0)
ABSENT = DriverProbe("libcuda.so.1", load_error="libcuda.so.1: cannot open shared object file")


def in_front(folder, env):
    return {**env, "LD_LIBRARY_PATH": f"{folder}:{env['LD_LIBRARY_PATH']}"}


def judge(host=A100, driver=WORKING, **evidence):
    toolkits = {"/usr/local/cuda": frozenset()}
    return diagnose(Evidence(host, load_catalog(), driver, toolkits=toolkits, **evidence))


def test_a_healthy_host(cli, driver_535):
    result = cli("doctor", "--json", env=driver_535)
    assert "535.104.05" in result.findings("driver")[0]["summary"]


@no_real_driver
def test_a_login_node_is_told_where_to_go_and_does_not_fail(tmp_path, first):
    program = executable(tmp_path / "main", needs=["libcuda.so.1"])
    finding = first("driver-missing", program, status="warn")
    assert "--for FILE" in finding["fix"] and "--gpus all" in finding["fix"]


@pytest.mark.parametrize(("in_container", "fix"), [(True, "--nv"), (False, "tell the admin")])
def test_a_kernel_module_without_its_library(in_container, fix):
    probe = replace(ABSENT, kernel_version="535.104.05")
    [finding] = judge(driver=probe, machine=Machine(in_container=in_container))
    assert (finding.id, finding.status) == ("driver-missing", "fail") and fix in finding.fix


@pytest.mark.parametrize("name", ["libcuda.so", "libcuda.so.1"])
def test_a_stub_comes_first(tmp_path, first, paste, driver_535, name):
    stubs = tmp_path / "my cuda" / "stubs"
    stand_in_driver(stubs, status=34, smi=False, filename="libcuda.so.1")
    (stubs / "libcuda.so.1").rename(stubs / name)
    env = in_front(stubs, driver_535)
    finding = first("driver-stub", env=env)
    assert str(stubs) in finding["summary"]
    assert "pass  driver" in paste(f"{finding['fix']} && gpu-env doctor", env)


def test_a_program_whose_rpath_leads_to_a_stub(tmp_path, first, paste, driver_535):
    library(tmp_path / "stubs/libcuda.so.1")
    program = executable(tmp_path / "main", needs=["libcuda.so.1"], rpath="$ORIGIN/stubs")
    maps = paste(first("driver-stub", program, env=driver_535)["fix"], driver_535)
    assert mapped(maps, "libcuda") == [f"{driver_535['LD_LIBRARY_PATH']}/libcuda.so.535.104.05"]


@pytest.mark.parametrize(("folder", "status"), [("compat", 804), ("old", 803)])
def test_another_drivers_library_comes_first(tmp_path, first, paste, driver_535, folder, status):
    stand_in_driver(tmp_path / folder, driver="550.54.15", status=status, smi=False)
    env = in_front(tmp_path / folder, driver_535)
    finding = first("driver-mismatch", env=env)
    assert finding["library"] == f"{tmp_path}/{folder}/libcuda.so.1"
    assert "pass  driver" in paste(f"{finding['fix']} && gpu-env doctor", env)


@no_real_driver
@pytest.mark.parametrize(
    ("fault", "id", "words"),
    [
        ({"status": 803}, "driver-mismatch", "reboot"),
        ({"status": 999}, "driver-not-ready", "nvidia-modprobe"),
        ({"status": 802}, "driver-not-ready", "fabricmanager"),
        ({"crash": True}, "driver-not-ready", "dmesg"),
        ({"hang": True, "smi": False}, "driver-not-ready", "dmesg"),
        (
            {"driver": "418.87", "cuda": "10.1", "gpus": [("V100", "7.0")]},
            "driver-too-old",
            "admin",
        ),
        ({"gpus": [("GeForce GTX 680", "3.0")]}, "gpu-unsupported", "install --kind opencl"),
    ],
)
def test_one_cause_is_one_failure(tmp_path, cli, fault, id, words):
    result = cli("doctor", "--json", code=1, env=stand_in_driver(tmp_path / "driver", **fault))
    assert failures(result) == [id] and words in result.json["findings"][0]["fix"]


def test_a_linux_driver_inside_wsl2():
    paths = ["/lib/x86_64-linux-gnu/libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1"]
    drivers = tuple(Copy(path, path, 1, "libcuda.so.1") for path in paths)
    [finding] = judge(driver=DriverProbe("libcuda.so.1", paths[0], status=100), drivers=drivers)
    assert finding.id == "driver-mismatch" and "WSL2" in finding.summary
    assert finding.fix == "export LD_LIBRARY_PATH=/usr/lib/wsl/lib"


def test_a_forward_compatible_library_that_works_is_no_fault():
    probe = replace(WORKING, library_version="550.54.15", kernel_version="535.104.05")
    assert [finding.status for finding in judge(driver=probe)] == ["pass"]


def test_device_files_that_may_not_be_opened():
    user = os.getuid()
    with public_folder() as root:
        (root / "dev").mkdir()
        for name, mode in (("", 0o755), ("nvidia0", 0), ("nvidiactl", 0o666)):
            (root / "dev" / name).touch()
            (root / "dev" / name).chmod(mode)
        os.setresuid(user or ALICE, -1, -1)  # Access is judged by the real user.
        try:
            machine = read_machine(has_zlib=True, root=root)
        finally:
            os.setresuid(user, -1, -1)
    [finding] = judge(driver=replace(WORKING, status=100), machine=machine)
    assert finding.id == "driver-not-ready"
    assert "/dev/nvidia0" in finding.fix and "nvidiactl" not in finding.fix


@pytest.mark.parametrize("value", ["", "-1", "3", "MIG-6b3c0f12-aaaa-bbbb-cccc-0123456789ab"])
def test_the_gpus_are_hidden(first, paste, driver_535, value):
    env = {**driver_535, "CUDA_VISIBLE_DEVICES": value}
    finding = first("gpu-hidden", env=env)
    assert f"CUDA_VISIBLE_DEVICES={value!r}" in finding["summary"]
    assert "pass  driver" in paste(f"{finding['fix']} && gpu-env doctor", env)


def test_a_job_without_a_gpu_is_not_told_to_take_anothers():
    environ = {"CUDA_VISIBLE_DEVICES": "NoDevFiles", "SLURM_JOB_ID": "7"}
    [finding] = judge(driver=replace(WORKING, status=100), environ=environ)
    assert "--gres" in finding.fix


def test_a_program_newer_than_the_driver_leads_with_that(tmp_path, first, driver_535):
    program = executable(tmp_path / "main", needs=["libcublas.so.13", "libcufft.so.12"])
    finding = first("driver-too-old", program, env=driver_535)
    assert "CUDA 13" in finding["summary"] and "--with compat" in finding["fix"]
    geforce = stand_in_driver(tmp_path / "geforce", gpus=[("NVIDIA GeForce RTX 3090", "8.6")])
    fix = first("driver-too-old", program, env=geforce)["fix"]
    assert fix.startswith("nothing here can mend this") and "--kind cu121" in fix


def test_a_gpu_newer_than_the_program(tmp_path, first):
    env = stand_in_driver(tmp_path, driver="570.86", cuda="12.8", gpus=[("RTX 5090", "12.0")])
    finding = first(
        "gpu-unsupported", executable(tmp_path / "a", needs=["libcublas.so.11"]), env=env
    )
    assert "too new" in finding["summary"] and "--kind cu128" in finding["fix"]


def test_a_jetson(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/nv_tegra_release").write_text("# R35 (release)")
    finding = judge(detect_host(root=tmp_path))[0]
    assert (finding.id, finding.status) == ("host-unsupported", "fail")
    assert "Jetson" in finding.summary


def test_musl_is_one_failure(tmp_path, monkeypatch):
    def refuse(name):
        raise OSError(22, "Invalid argument")

    monkeypatch.setattr(os, "confstr", refuse)
    [finding] = [
        finding
        for finding in doctor([library(tmp_path / "a.so")]).findings
        if finding.status == "fail"
    ]
    assert finding.id == "host-unsupported"
    assert "musl" in finding.summary and "container" in finding.fix


def test_a_glibc_too_old_for_every_kind():
    finding = judge(replace(A100, glibc="2.4"))[0]
    assert finding.id == "host-unsupported" and "glibc 2.4" in finding.summary


def test_a_library_that_needs_a_newer_glibc(tmp_path, first):
    path = library(
        tmp_path / "libcublas.so.12", source='#include <stdio.h>\nvoid f() { puts(""); }'
    )
    data = path.read_bytes()
    start = data.index(b"GLIBC_2.")
    path.write_bytes(data[:start] + b"GLIBC_2.99\0" + data[start + 11 :])
    program = executable(tmp_path / "main", needs=[path.name], rpath="$ORIGIN")
    assert "glibc 2.99" in first("host-unsupported", program)["summary"]


def test_cudnn_cannot_reach_zlib(tmp_path, first):
    library(tmp_path / "libcudnn.so.8", needs=["libz.so.1"], flags=["-Wl,-z,nodefaultlib"])
    program = executable(tmp_path / "main", needs=["libcudnn.so.8"], rpath="$ORIGIN")
    assert "zlib" in first("host-unsupported", program)["fix"]


def test_a_program_for_another_processor(tmp_path, cli):
    program = executable(tmp_path / "main", needs=["libcublas.so.11"])
    data = program.read_bytes()
    program.write_bytes(data[:18] + b"\x15\x00" + data[20:])
    assert failures(cli("doctor", program, "--json", code=1)) == ["host-unsupported"]


def test_opencl_is_diagnosed_with_the_host(tmp_path, cli, vendors):
    (vendors / "gone.icd").write_text("/nowhere/libvendor.so\n")
    assert cli("doctor", "--json", code=None).findings("opencl-bad-icd")
