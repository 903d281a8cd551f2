"""`smoke --python` with no GPU: real frameworks compute on the CPU, and so must fail."""

import subprocess
import sys

import pytest

from tests.support.driver import no_real_driver
from tests.support.venvs import add_package, add_torch, make_venv

pytestmark = [no_real_driver, pytest.mark.usefixtures("plain_shell")]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.index
@pytest.mark.parametrize(
    ("id", "requirement", "words"),
    [
        ("onnxruntime", "onnxruntime", "is a build for the CPU alone"),
        slow("jax", "jax", "is a build for the CPU alone"),
        slow("tensorflow", "tensorflow-cpu", "is a build for the CPU alone"),
        slow("paddle", "paddlepaddle", "is a build for the CPU alone"),
        slow("torch", "torch", "fell back to the CPU"),
        slow("numba", "numba-cuda", "fell back to the CPU"),
    ],
)
def test_right_numbers_from_a_cpu_fail(cli, tmp_path, driver_535, id, requirement, words):
    make_venv(tmp_path / "venv")
    install = [sys.executable, "-m", "uv", "pip", "install", "-q", "-p", tmp_path / "venv"]
    subprocess.run([*install, requirement, "setuptools"], check=True)
    env = {**driver_535, "NUMBA_ENABLE_CUDASIM": "1"} if "fell" in words else {}
    (finding,) = cli("smoke", "--python", "venv", "--json", env=env, code=1).json["findings"]
    assert (finding["id"], finding["status"], finding["device_type"]) == (id, "fail", "cpu")
    assert words in finding["summary"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("raise ImportError('libcudnn.so.9: cannot open')", "ImportError: libcudnn.so.9"),
        ("import os; os.abort()", "ended with status -6"),
        ("import time; time.sleep(600)", "gave no answer in 9 s"),
    ],
)
def test_a_framework_that_breaks(cli, tmp_path, driver_535, code, words):
    add_torch(make_venv(tmp_path / "venv"), "2.7.1", "12.6", files={"torch/__init__.py": code})
    env = {**driver_535, "GPU_ENV_DRIVER_TIMEOUT": "0.5" if "sleep" in code else "10"}
    (finding,) = cli("smoke", "--python", "venv", "--json", env=env, code=1).findings("torch")
    assert finding["status"] == "fail" and words in finding["summary"]


def test_with_no_gpu_nothing_passes(cli, tmp_path):
    site = make_venv(tmp_path / "venv")
    add_torch(site, "2.7.1", "12.6")
    add_package(site, "onnxruntime", "1.23.0")
    add_package(site, "faster-whisper", "1.2.1")
    findings = cli("smoke", "--python", "venv/bin/python", "--json", code=5).json["findings"]
    assert [(finding["id"], finding["status"]) for finding in findings] == [("torch", "skip")]


def test_bad_input(cli, tmp_path):
    make_venv(tmp_path / "venv")
    assert "no framework" in cli("smoke", "--python", "venv", code=2).err
    assert "no such program" in cli("smoke", "--python", "absent", code=2).err
