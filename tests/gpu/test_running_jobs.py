"""A job that computes on the GPU is unharmed by `doctor --run`, `remove` and `gc`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import PROGRAM
from tests.support.own_libraries import check_maps, convolution
from tests.support.programs import failures

pytestmark = pytest.mark.gpu

TRAINING = """
import signal, sys, torch
caught = []
signal.signal(signal.SIGTERM, lambda *_: caught.append(1))
loader = torch.utils.data.DataLoader(
    torch.ones(64, 8), batch_size=8, num_workers=2, multiprocessing_context="fork"
)
assert sum(batch.cuda().sum().item() for batch in loader) == 512
print("training", flush=True)
while not caught:
    torch.ones(256, 256, device="cuda").sum().item()
total = sum(torch.ones(256, device="cuda").sum().item() for _ in range(10_000))
open("checkpoint", "a").write(f"{len(caught)} signal, {total:.0f}")
sys.exit(99)
"""


@pytest.fixture
def python():
    if not os.environ.get("GPU_TEST_VENV"):
        pytest.skip("needs GPU_TEST_VENV")
    return Path(os.environ["GPU_TEST_VENV"]).absolute() / "bin/python"


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_watched_framework_computes_with_no_false_alarm(cli, cu118, python, tmp_path, framework):
    (tmp_path / "train.py").write_text(convolution(framework, "cuda"))
    (tmp_path / "train.sh").write_text(f'"{python}" train.py > maps\n')
    doctor = [*PROGRAM, "doctor", "--json", "--run", "--", "bash", "train.sh"]
    result = cli("run", "--env", cu118, "--", *doctor)
    assert failures(result) == []
    assert [finding["status"] for finding in result.findings("run")] == ["pass"]
    printed = (tmp_path / "maps").read_text()
    assert printed.count("\n") == 1 and check_maps(printed, python.parents[1], cu118) == set()


def test_a_watched_job_saves_its_work_on_one_signal(python, tmp_path):
    command = [*PROGRAM, "doctor", "--run", "--", python, "-c", TRAINING]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as doctor:
        assert "training\n" in doctor.stderr
        doctor.send_signal(signal.SIGTERM)
        report, _ = doctor.communicate()
    assert (tmp_path / "checkpoint").read_text() == "1 signal, 2560000"
    assert "ended with status 99" in report


def test_a_job_that_has_loaded_nothing_yet_keeps_its_environment(cli):
    wheelhouse = os.environ.get("GPU_TEST_WHEELHOUSE")
    sources = ["--wheelhouse", wheelhouse, "--offline"] if wheelhouse else []
    installed = cli("install", "--kind", "cu118", "--only", "runtime,nvrtc", "--json", *sources)
    later = "import os, sys; print(flush=True); input(); os.execv(sys.argv[1], sys.argv[1:])"
    smoke = [*PROGRAM, "smoke", "--verbose", "--only", "determinant"]
    command = [*PROGRAM, "run", "--env", installed.json["prefix"], "--"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, sys.executable, "-c", later, *smoke], **pipes) as job:
        job.stdout.readline()
        assert str(job.pid) in cli("remove", "cu118", code=None).err
        cli("gc")
        printed, _ = job.communicate("\n")
    assert job.returncode == 0 and "pass  determinant" in printed
    cli("remove", "cu118")
