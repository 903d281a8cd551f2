"""Homes that an admin fills, and others only read."""

import shutil
import subprocess

import pytest

from tests.support.cli import PROGRAM
from tests.support.environments import make_environment
from tests.support.jobs import waiting
from tests.support.programs import executable, library, mapped
from tests.support.venvs import make_venv

INSTALL = ("install", "--kind", "cu118", "--no-smoke", "--json")
HANG = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>
#define HANG(type, name) type name(const char *path, void *a, void *b) { \\
    while (strstr(path, "the site")) pause(); \\
    return ((type (*)(const char *, void *, void *))dlsym(RTLD_NEXT, #name))(path, a, b); }
HANG(void *, opendir) HANG(int, stat64) HANG(int, lstat64) HANG(int, open64)
"""


def names(result):
    return {row["name"]: row["site"] for row in result.json["environments"]}


def test_every_command_takes_the_sites_environment(cli, site, tmp_path, home, driver_535):
    prefix = f"{site}/envs/shared"
    assert names(cli("list", "--json")) == {"shared": str(site)}
    for choice in ([], ["--env", "shared"], ["--env", "auto"]):
        assert cli("run", *choice, "--", "printenv", "GPU_ENV", env=driver_535).out == f"{prefix}\n"
    program = executable(tmp_path / "main", needs=["libcublas.so.11"])
    assert mapped(cli("exec", "--", program, env=driver_535).out, "cublas")[0].startswith(str(site))
    for asked in ([program], ["--log", "-"]):
        result = cli(
            "doctor", "--json", *asked, input="libdevice not found", env=driver_535, code=1
        )
        fix = result.json["findings"][0]["fix"]
        assert "--env shared" in fix and "install" not in fix
    assert not list(home.glob("envs/*"))


def test_ones_own_name_wins_and_the_sites_stays_in_reach(cli, site, tmp_path, home):
    make_environment(tmp_path, "shared")
    assert names(cli("list", "--json")) == {f"{site}/envs/shared": str(site), "shared": None}
    assert cli("run", "--env", "shared", "--", "printenv", "GPU_ENV").out.startswith(str(home))


@pytest.mark.parametrize(
    "words", ["remove shared", "remove {}", "install --kind cu118 --replace --prefix {}"]
)
def test_a_user_who_could_write_there_still_cannot(cli, site, words):
    prefix = site / "envs/shared"
    error = cli(*(word.format(prefix) for word in words.split()), code=2).err
    assert "belongs to the site" in error and (prefix / "gpu-env.json").exists()


def test_the_admins_own_home_is_no_site(cli, site):
    assert names(cli("list", "--json", env={"GPU_ENV_HOME": site})) == {"shared": None}
    cli("remove", "shared", env={"GPU_ENV_HOME": site})


def test_an_install_takes_the_sites_files_and_outlives_them(cli, site, home):
    result = cli(*INSTALL)
    assert result.json["downloaded_bytes"] == 0 and "site's store" in result.err
    assert (home / "envs/cu118/lib/libcublas.so.11").samefile(
        site / "envs/shared/lib/libcublas.so.11"
    )
    cli("verify", "--env", "shared")
    shutil.rmtree(site)
    cli("verify", "--env", "cu118")


def test_a_changed_file_of_the_sites_is_passed_over(cli, site, small_cu118):
    file = site / "envs/shared/lib/libcublas.so.11"
    shutil.copy2(file, site / "before")
    file.chmod(0o644)
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    shutil.copystat(site / "before", file)
    assert "does not match its digest" in cli(*INSTALL, *small_cu118).err
    cli("verify", "--env", "cu118")


def test_a_linked_venv_says_that_the_environment_is_gone(cli, site, tmp_path):
    venv = make_venv(tmp_path / "venv").parents[2]
    cli("link", venv, "--env", "shared")
    for words in (["remove", "shared"], ["gc"]):
        cli(*words, env={"GPU_ENV_HOME": site}, cwd=site)
    done = subprocess.run([venv / "bin/python", "-c", "1"], capture_output=True, text=True)
    assert done.returncode == 0 and f"linked to {site}/envs/shared, which is gone" in done.stderr
    assert cli("doctor", "--json", venv).findings("link-lost")


def test_a_hung_site_stalls_only_who_needs_it(cli, site, tmp_path):
    make_environment(tmp_path, "own", libraries={"cublas": "libcublas.so.11"})
    program = executable(tmp_path / "main", needs=["libcublas.so.11"])
    hung = {"LD_PRELOAD": library(tmp_path / "hang.so", source=HANG)}
    for words in (["run", "--", "true"], ["exec", "--", program], ["verify"], ["gc"], ["config"]):
        cli(*words, env=hung | {"GPU_ENV_SITE_TIMEOUT": 600}, timeout=60)
    hung["GPU_ENV_SITE_TIMEOUT"] = 0.2
    with waiting(*PROGRAM, "run", "--env", "shared", "--", "sh", "-c", "echo; read line"):
        result = cli("list", "--json", env=hung, timeout=60)
    assert names(result) == {"own": None} and "gave no answer" in result.err
    assert "gave no answer" in cli("run", "--env", "shared", "--", "true", env=hung, code=2).err
    assert cli("doctor", "--json", env=hung, timeout=60).findings("site")


def test_an_absent_site_is_a_warning(cli, tmp_path, small_cu118):
    env = {"GPU_ENV_SITE": tmp_path / "unmounted"}
    assert "cannot be read" in cli(*INSTALL, *small_cu118, env=env).err


def test_a_folder_that_is_no_home_is_a_warning(cli, site):
    assert "no home of gpu-env" in cli("list", env={"GPU_ENV_SITE": site / "envs"}).err


@pytest.mark.parametrize("mode", [0o440, 0o660, 0o775])
def test_an_install_leaves_the_sites_modes_alone(cli, site, mode):
    files = [path for path in site.glob("store-v1/entries/*/files/**/*") if path.is_file()]
    for path in files:
        path.chmod(mode)
    assert "from the site's store" in cli(*INSTALL, "--name", "mine").err
    assert {path.stat().st_mode & 0o777 for path in files} == {mode}
    cli("verify", "--env", "mine")
