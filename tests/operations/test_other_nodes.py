"""On a network file system, `gc` and `remove` spare the jobs that they cannot see."""

import os
import shutil
import sys
import time

import pytest

from tests.support.cli import PROGRAM
from tests.support.file_systems import network_disk
from tests.support.jobs import LATE, waiting
from tests.support.needs import require_namespaces
from tests.support.site import files_under
from tests.support.venvs import make_venv

DAY = 86_400


@pytest.fixture
def disk(tmp_path, monkeypatch):
    with network_disk(tmp_path / "the disk") as folder:
        monkeypatch.setenv("GPU_ENV_HOME", str(folder / "home"))
        yield folder


@pytest.fixture
def install(cli, disk, small_site):
    return lambda *options: cli(*small_site.install, *small_site.local, *options).json["prefix"]


def age(paths, days):
    then = time.time() - days * DAY
    for path in paths:
        os.utime(path, (then, then), follow_symlinks=False)
    return then


def test_gc_counts_the_grace_from_the_retirement(cli, disk, install):
    install()
    age(disk.glob("home/envs/.site.gpu-env/gen-*"), 400)
    install("--only", "runtime", "--replace")
    done = cli("gc", "--json").json
    assert done["generations"] == 0 and done["kept_bytes"] > 20_000

    then = age(disk.rglob("retired-*"), 29)
    assert time.strftime("until %Y-%m-%d", time.localtime(then + 30 * DAY)) in cli("gc").err
    age(disk.rglob("retired-*"), 31)
    install("--only", "cublas", "--replace")
    assert cli("gc", "--json").json["generations"] == 1
    assert cli("gc", "--grace", "0", "--json").json["generations"] == 1


def test_gc_counts_old_files_as_freed_only_when_they_go(cli, install):
    install()
    cli("remove", "site")
    first, second = (cli("gc", *grace, "--json").json for grace in ([], ["--grace", "0"]))
    assert first["freed_bytes"] < first["kept_bytes"] <= second["freed_bytes"]


def test_what_an_earlier_release_retired_is_kept_too(cli, disk, install):
    install("--only", "runtime")
    install()
    for mark in disk.rglob("retired-*"):
        mark.unlink()
    age(disk.glob("home/envs/.site.gpu-env/gen-*"), 400)
    assert cli("gc", "--json").json["generations"] == 0


@pytest.mark.parametrize("form", ["in the home", "new path", "existing folder"])
def test_an_unseen_job_can_still_load_after_remove_and_gc(cli, disk, install, form):
    require_namespaces("--pid", "--fork", "--mount-proc")
    older = install("--name", "older")
    if form == "existing folder":
        (disk / "cuda").mkdir()
    prefix = install(*([] if form == "in the home" else ["--prefix", disk / "cuda"]))
    elsewhere = ["unshare", "--pid", "--fork", "--mount-proc", *PROGRAM]
    with waiting(*PROGRAM, "run", "--", sys.executable, "-c", LATE) as job:
        with waiting(*elsewhere, "remove", "site") as remove:
            assert remove.wait() == 0
        cli("gc")
        assert job.communicate("\n")[0] == "42\n"

    assert [row["name"] for row in cli("list", "--json").json["environments"]] == ["older"]
    assert cli("run", "printenv", "GPU_ENV").out == f"{older}\n"
    assert not cli("module", "--dir", "modules").err
    cli("run", "--env", prefix, "true", code=2)
    cli("remove", "older", "--force")
    shutil.rmtree(disk.parent / "modules")
    shutil.rmtree(disk / "home/published")
    age(disk.rglob("retired-*"), 31)
    assert cli("gc", "--json").json["generations"] == 1
    assert files_under(disk) == []


def test_remove_says_what_stays_and_force_frees_it(cli, disk, install):
    prefix = install("--prefix", disk / "cuda")
    done = cli("remove", "site", "--json")
    assert done.json["kept_bytes"] > 20_000 and "kB stays on disk" in done.err
    assert f"gpu-env remove --force '{prefix}'" in done.err
    cli("remove", "--force", prefix)
    assert os.listdir(disk) == ["home"] and not os.listdir(disk / "home/envs")


@pytest.mark.parametrize("elsewhere", [False, True])
def test_the_name_can_be_used_again_at_once(cli, disk, install, elsewhere):
    install()
    cli("remove", "site")
    install(*(["--prefix", disk / "cuda"] if elsewhere else []))
    assert cli("gc", "--json").json["generations"] == 0
    assert cli("gc", "--grace", "0", "--json").json["generations"] == 1
    cli("verify", "--env", "site")


def test_a_venv_on_another_nodes_own_disk_counts(cli, tmp_path, install):
    install()
    make_venv(tmp_path / "local/venv")
    cli("link", "local/venv", env={"SLURMD_NODENAME": "n1"})
    shutil.rmtree(tmp_path / "local")
    assert "it is on n1" in cli("remove", "site", code=1, env={"SLURMD_NODENAME": "n2"}).err
    cli("remove", "site", env={"SLURMD_NODENAME": "n1"})
