"""A venv in or above the working folder gives no library to a command that did not ask for it."""

import os

import pytest

from gpu_env.prefix.startup._gpu_env.own import own_first
from tests.support.environments import make_environment
from tests.support.execs import script, venv_that_lacks
from tests.support.programs import library
from tests.support.settings import save
from tests.support.users import ALICE, needs_root
from tests.support.venvs import add_torch, make_venv

pytestmark = pytest.mark.usefixtures("plain_shell", "no_settings")

CUDART = "libcudart.so.11.0"
LIST = 'IFS=:; for folder in $LD_LIBRARY_PATH; do ls "$folder"; done; echo "own=$GPU_ENV_OWN"'


@pytest.fixture
def clone(tmp_path):
    make_environment(tmp_path)
    library(make_venv(tmp_path / "clone/.venv") / "nvidia/cuda_runtime/lib" / CUDART)
    for name in ("job.sh", "clone/train.sh", "clone/train", "clone/bash", "clone/100"):
        script(tmp_path / name, f"#!/bin/sh\n{LIST}")
    save(tmp_path / "clone/data.csv", "")
    save(tmp_path / "clone/Makefile", "all:\n\t@./train")
    return tmp_path / "clone"


def test_only_a_command_that_runs_the_project_gets_its_libraries(cli, clone):
    def is_given(*command):
        return f"{clone}/.venv" in cli("run", "--", *command, cwd=clone).out

    assert not is_given("bash", "../job.sh")
    assert not is_given("timeout", "100", "bash", "../job.sh", "./data.csv")
    assert is_given("bash", "train.sh") and is_given("bash", "train") and is_given("./train")
    assert is_given("bash", "-c", "A=1 ./train --fast") and is_given("make")


@needs_root
def test_run_passes_over_another_users_venv(cli, clone):
    os.chown(clone / ".venv", ALICE, ALICE)
    done = cli("run", "--", "./train", cwd=clone)
    assert "own=\n" in done.out and f"refusing to use {clone}/.venv" in done.err
    assert f"{clone}/.venv" in cli("run", "./train", cwd=clone, env={"GPU_ENV_TRUST": clone}).out


@needs_root
def test_exec_passes_over_another_users_venv(execute, tmp_path):
    os.chown(venv_that_lacks(tmp_path / ".venv"), ALICE, ALICE)
    job = script(tmp_path / "mine/job.sh", "#!/bin/sh\n")
    said = execute(job, cwd=job.parent).err
    assert "going by" not in said and said.count(f"refusing to use {tmp_path}/.venv") == 1
    assert "going by" in execute(job, cwd=job.parent, env={"GPU_ENV_TRUST": tmp_path}).err


@pytest.mark.parametrize("name", ["libtinfo.so.6", "libcurl.so.4", "glibc-hwcaps/v2/libz.so.1"])
def test_a_wheels_folder_shows_only_nvidias_libraries(cli, clone, name):
    [folder] = clone.glob(".venv/lib/*/site-packages/nvidia/cuda_runtime/lib")
    library(folder / name)
    shown = cli("run", "./train", cwd=clone).out.split()
    assert shown.count(CUDART) == 2 and name.partition("/")[0] not in shown


def test_every_real_wheels_folder_goes_on_the_path_whole(tmp_path, catalog):
    prefix, folder = make_environment(tmp_path), tmp_path / "nvidia/all/lib"
    wheels = (offer.wheel for kind in catalog.values() if kind.cuda for offer in kind.candidates)
    wheels = (wheel for wheel in wheels if wheel.component != "sanitizer")  # Its are not in `lib`.
    for name in {name for wheel in wheels if wheel.is_wheel for name in wheel.libraries}:
        save(folder / name, "")
    environ = own_first({"LD_LIBRARY_PATH": f"{prefix}/lib"}, [str(folder)])
    assert str(folder) in environ["GPU_ENV_OWN"].split(":")


def test_a_frameworks_check_imports_nothing_from_the_folder(cli, tmp_path, driver_535):
    add_torch(make_venv(tmp_path / "venv"), "2.7.1", "11.8")
    save(tmp_path / "json.py", "open('ran', 'w')")
    done = cli("smoke", "--python", "venv", "--only", "torch", env=driver_535, code=1)
    assert "no attribute" in done.out and not (tmp_path / "ran").exists()
