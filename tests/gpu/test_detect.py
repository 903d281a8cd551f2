"""Detection against a real driver: every source must tell the same story."""

import os
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from gpu_env.host.detect import detect_host
from gpu_env.host.driver import probe_driver

pytestmark = pytest.mark.gpu


def smi(*arguments):
    return subprocess.check_output(["nvidia-smi", *arguments], text=True)


def query(field):
    return smi(f"--query-gpu={field}", "--format=csv,noheader").splitlines()


def test_detect_agrees_with_nvidia_smi_although_the_gpus_are_hidden(cli):
    found = cli("detect", "--json", env={"CUDA_VISIBLE_DEVICES": ""}).json
    assert found["driver"] == query("driver_version")[0]
    assert sorted(gpu["arch"] for gpu in found["gpus"]) == sorted(query("compute_cap"))
    assert f"Version: {found['cuda']} " in smi()


def test_the_quick_look_for_a_plan_agrees_with_a_started_driver():
    assert probe_driver(must_start=False).status is None
    quick, started = detect_host(), detect_host(must_start=True)
    assert quick.gpus and Counter(quick.gpus) == Counter(started.gpus)
    assert replace(quick, gpus=()) == replace(started, gpus=())


def test_the_probe_names_the_file_and_the_gpus(gpus):
    assert os.path.isfile(probe_driver().library)
    assert {gpu.name for gpu in gpus} <= set(query("name"))


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("-q",),
        ("--query-gpu=index,name,uuid,driver_version,power.limit", "--format=csv,noheader"),
    ],
)
def test_what_nvidia_smi_really_prints_is_read(cli, arguments):
    found = cli("detect", "--for", "-", "--json", input=smi(*arguments)).json
    assert found["driver"] == query("driver_version")[0]
    assert len(found["gpus"]) == len(query("name"))
    assert {gpu["arch"] for gpu in found["gpus"]} <= {None, *query("compute_cap")}


def test_the_real_proc_file_is_read(cli):
    path = Path("/proc/driver/nvidia/version")
    if not path.exists():
        pytest.skip(f"{path} is not visible here")
    assert cli("detect", "--for", path, "--json").json["driver"] == query("driver_version")[0]
