"""Real environments on a real GPU. Without one, every test in this folder is skipped.

GPU_TEST_WHEELHOUSE names a folder of wheels to install from, for a host with no network.
Each fixture gives a prefix, for `--env`.
"""

import itertools
import json
import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import pytest
from filelock import FileLock

import gpu_env
from gpu_env.host.driver import probe_driver
from tests.support.cli import PROGRAM
from tests.support.needs import skip_for_hardware

LIBRARIES = "runtime,nvrtc,cublas,cudnn,cufft,curand,cusolver,cusparse"


@pytest.fixture(scope="session", autouse=True)
def gpus():
    """The visible GPUs."""
    devices = probe_driver().devices
    if not devices:
        skip_for_hardware("needs a real NVIDIA GPU")
    return devices


@pytest.fixture(autouse=True)
def one_at_a_time(tmp_path_factory):
    """Some tests fill the GPU, so the workers of one run take turns."""
    with FileLock(tmp_path_factory.getbasetemp().parent / "gpu.lock"):
        yield


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Install with these options, into a home that the whole test run shares."""
    environ = {**os.environ, "GPU_ENV_HOME": str(tmp_path_factory.mktemp("gpu-home"))}
    wheelhouse = os.environ.get("GPU_TEST_WHEELHOUSE")
    sources = ["--wheelhouse", wheelhouse, "--offline"] if wheelhouse else []

    numbers = itertools.count()

    def run(*options):
        if "--prefix" in options:  # Else it would take its kind's name, and later installs with it.
            options = (*options, "--name", f"apart-{next(numbers)}")
        done = subprocess.run(
            [*PROGRAM, "install", "--no-smoke", "--json", *sources, *map(str, options)],
            env=environ,
            capture_output=True,
            text=True,
        )
        if done.returncode == 3:
            skip_for_hardware(json.loads(done.stdout)["error"]["cause"])
        assert done.returncode == 0, done.stderr
        return Path(json.loads(done.stdout)["prefix"])

    return run


@pytest.fixture(scope="session")
def cu118(install):
    return install("--kind", "cu118", "--only", "runtime,nvrtc")


@pytest.fixture(scope="session")
def adopt():
    """The options that take cu130's wheels from this interpreter's packages, if it has them."""
    cudnn = next(iter(metadata.distributions(name="nvidia-cudnn-cu13")), None)
    return ["--adopt", cudnn.locate_file("")] if cudnn else []


@pytest.fixture(scope="session")
def cu130(install, adopt):
    """The default libraries."""
    return install("--kind", "cu130", "--only", LIBRARIES, *adopt)


@pytest.fixture(scope="session")
def more_libraries(install, adopt):
    only = "cutensor,cudss,nvcomp,tensorrt-lean,compiler"
    return install("--kind", "cu130", "--only", only, "--name", "more", *adopt)


def first_on_path(folder):
    return {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


@pytest.fixture
def edited(tmp_path):
    """Copy the package with one change, and return the variables that make the copy run."""

    def edit(file, old, new):
        copy = shutil.copytree(Path(gpu_env.__file__).parent, tmp_path / "installer" / "gpu_env")
        (tmp_path / "manifests").symlink_to(Path(__file__).parents[2] / "manifests")
        source = (copy / "checks/cuda" / file).read_text()
        assert source.count(old) == 1
        (copy / "checks/cuda" / file).write_text(source.replace(old, new))
        return first_on_path(copy.parent)

    return edit


@pytest.fixture
def smoke(cli):
    """The findings of the first GPU by id. They are printed too, for `pytest -rP`."""

    def run(prefix, *options, code=0, env=None):
        result = cli("smoke", "--env", prefix, "--device=0", "--json", *options, code=code, env=env)
        for finding in result.json["findings"]:
            print(finding["status"], finding["id"], finding["summary"], sep="  ")
        return {finding["id"]: finding for finding in result.json["findings"]}

    return run
