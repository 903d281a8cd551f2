"""`sync`: one person locks a project, and another gets the same bytes or a refusal."""

import shutil
import subprocess

import pytest

from tests.support.driver import stand_in_driver
from tests.support.programs import library, mapped
from tests.support.site import snapshot
from tests.support.venvs import add_package, add_torch, make_venv

LOAD = "import ctypes; ctypes.CDLL('libcublas.so.11'); print(open('/proc/self/maps').read())"

pytestmark = pytest.mark.usefixtures("plain_shell")


@pytest.fixture
def project(tmp_path, small_cu118):
    folder = tmp_path / "speech"
    add_package(make_venv(folder / ".venv"), "app", "1", needs=["libcublas.so.11"])
    settings = f'manifest = "{small_cu118[1]}"\nwheelhouse = ["{small_cu118[3]}"]\noffline = true\n'
    (folder / "pyproject.toml").write_text(f"[tool.gpu-env]\n{settings}")
    return folder


@pytest.fixture
def sync(cli, project, driver_535):
    def run(*options, env=driver_535, **more):
        return cli("sync", project, "--no-smoke", "--json", *options, env=env, **more).json

    return run


def test_the_venv_and_run_use_the_projects_environment(cli, project, sync, small_cu118):
    cli("install", *small_cu118, "--kind=cu118", "--only=runtime", "--offline", "--no-smoke")
    done = sync()
    assert done["lock"] == str(project / "pylock.gpu.toml")
    assert mapped(
        subprocess.check_output([project / ".venv/bin/python", "-c", LOAD], text=True), "cublas"
    )
    (project / "src").mkdir()
    assert cli("run", "printenv", "GPU_ENV", cwd=project / "src").out == f"{done['prefix']}\n"
    assert cli("run", "printenv", "GPU_ENV").out.endswith("/envs/cu118\n")

    with (project / "pylock.gpu.toml").open("a") as lock:
        lock.write("# pulled\n")
    assert "run `gpu-env sync`" in cli("run", "true", cwd=project, code=2).err


def test_ci_with_no_gpu_gets_the_same_bytes(project, sync, tmp_path):
    mine, lock = sync(), (project / "pylock.gpu.toml").read_bytes()
    theirs = sync("--locked", env={"GPU_ENV_HOME": tmp_path / "theirs"})
    assert theirs["prefix"] != mine["prefix"] and (project / "pylock.gpu.toml").read_bytes() == lock
    records = [snapshot(tmp_path / done["prefix"]) for done in (mine, theirs)]
    for record in records:
        record.pop("gpu-env.json", None)
    assert records[0] == records[1] != {}


def test_a_lock_is_kept_while_it_serves(project, sync):
    lock = project / "pylock.gpu.toml"
    name, before = sync("--with", "nvtx")["name"], lock.read_text()
    sync()
    assert lock.read_text() == before
    sync("--upgrade")
    assert "nvtx" not in lock.read_text()

    before = lock.read_text()
    library(
        next(project.glob(".venv/lib/*/site-packages/app")) / "ext.so",
        needs=["libcudnn.so.8", "libcublas.so.11"],
    )
    assert sync("--locked", code=3)["error"]["cause"] == "the environment lacks cudnn"
    assert lock.read_text() == before
    assert sync()["name"] == name and "cudnn" in lock.read_text()


def test_a_host_that_the_lock_does_not_fit_is_refused(sync, tmp_path):
    sync()
    old = stand_in_driver(tmp_path / "old", driver="418.87", cuda="10.1")
    assert "driver 418.87" in sync("--locked", env=old, code=3)["error"]["cause"]


def test_a_failed_download_leaves_no_lock(project, sync, tmp_path):
    (tmp_path / "empty").mkdir()
    sync("--wheelhouse", tmp_path / "empty", code=4)
    assert not (project / "pylock.gpu.toml").exists()


def test_packages_that_bring_their_wheels_need_no_download(cli, tmp_path, driver_535):
    add_torch(make_venv(tmp_path / ".venv"), "2.7.1", "12.6")
    result = cli("sync", "--no-smoke", env=driver_535)
    assert "nothing to download: torch 2.7.1" in result.err
    assert not list(tmp_path.glob(".venv/lib/*/site-packages/*.pth"))
    again = cli("sync", "--locked", "--json").json
    assert again["downloaded_bytes"] == 0
    assert [(f["id"], f["status"]) for f in again["findings"]] == [("torch", "skip")]
    cli("run", "printenv", "CUDA_HOME", code=1)


def test_bad_input(project, sync):
    assert "there is no" in sync("--locked", code=2)["error"]["cause"]
    (project / "pylock.gpu.toml").write_text("notes of my own")
    for options in ((), ("--upgrade",)):
        sync(*options, code=2)
    assert (project / "pylock.gpu.toml").read_text() == "notes of my own"
    shutil.rmtree(project / ".venv")
    assert "has no venv" in sync(code=2)["error"]["message"]
