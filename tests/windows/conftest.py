import subprocess
import sys

import pytest

from tests.support.environments import gpu_env
from tests.support.wine import Windows, require_wine, stand_in_driver
from tools.platforms import WINDOWS_PYTHON

TARGET = ("--kind", "cu126", "--platform", "windows-x86_64", "--driver", "560.94")


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """While it lasts, one program keeps wine's server and services from starting each time."""
    require_wine()
    folder = stand_in_driver(tmp_path_factory.mktemp("nvcuda"), 12060)
    keeper = Windows(tmp_path_factory.mktemp("keeper"), folder)
    process = keeper.start(WINDOWS_PYTHON, "-c", "print(flush=True); input()")
    process.stdout.readline()
    yield folder
    process.stdin.close()
    process.wait()


@pytest.fixture
def windows(driver, tmp_path_factory):
    """In a short folder, since Windows' paths end at 259 characters."""
    return Windows(tmp_path_factory.mktemp("w"), driver)


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """NVIDIA's own, for Windows."""
    folder = tmp_path_factory.mktemp("windows-wheels")
    gpu_env("download", *TARGET, "--only", "runtime,nvrtc,cccl,nvjpeg", "--dir", folder)
    return folder


@pytest.fixture(scope="session")
def cudart(wheels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cudart")
    [wheel] = wheels.glob("nvidia_cuda_runtime*")
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, folder], check=True)
    return folder / "nvidia/cuda_runtime/bin/cudart64_12.dll"


@pytest.fixture
def install(windows, wheels):
    def run(*options, only="runtime", **more):
        local = ("--wheelhouse", wheels, "--offline", "--no-smoke", "--json")
        return windows("install", "--only", only, *local, *options, **more)

    return run
