"""What `exec` keeps must not outlive what it rests on, and a failed check stops it."""

import re
import shlex
import subprocess

import pytest

from tests.support.cli import PROGRAM
from tests.support.driver import stand_in_driver
from tests.support.environments import small_wheels
from tests.support.execs import (
    CUBLAS,
    LOAD,
    TIMED,
    script,
    venv_that_lacks,
    was_quick,
)
from tests.support.needs import require_namespaces
from tests.support.programs import executable, library, mapped
from tests.support.venvs import make_venv
from tests.support.wheels import build_wheel
from tests.support.wrong_gpu import SONAMES, idle_gpu, idle_libraries

pytestmark = pytest.mark.usefixtures("plain_shell")


@pytest.mark.parametrize("launcher", [[], ["nice"]])
def test_a_program_that_is_built_later(execute, tmp_path, launcher):
    execute(*launcher, "./main", code=127)
    executable(tmp_path / "main", needs=[CUBLAS]).chmod(0o644)
    execute(*launcher, "./main", code=126)
    (tmp_path / "main").chmod(0o755)
    assert mapped(execute(*launcher, "./main").out, "libcublas")


def test_a_library_that_is_built_later(execute, tmp_path):
    executable(tmp_path / "main", needs=["libapp.so"], runpath="$ORIGIN")
    execute("./main", code=127)
    library(tmp_path / "libapp.so", needs=[CUBLAS])
    assert mapped(execute("./main").out, "libcublas")


@pytest.mark.parametrize("where", ["--user", "--target=packages"])
def test_a_first_pip_install(execute, tmp_path, monkeypatch, where):
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    (tmp_path / "packages").mkdir()
    make_venv(tmp_path / "venv")
    # Like a Python outside any venv, but without this machine's packages.
    user = "import site\nsite.ENABLE_USER_SITE = True\nsite.addusersitepackages(None)\n"
    (tmp_path / "packages/sitecustomize.py").write_text(user)
    code = f"import importlib.util\nif not importlib.util.find_spec('app'): exit(1)\n{LOAD}"
    command, env = ("venv/bin/python", "-c", code), {**TIMED, "PYTHONPATH": "packages"}
    execute(*command, env=env, code=1)
    (tmp_path / "packages/results.csv").touch()
    assert was_quick(execute(*command, env=env, code=1))

    extension = library(tmp_path / "ext.so", needs=[CUBLAS]).read_bytes()
    wheel = build_wheel(tmp_path, "app", "1", {"app/ext.so": extension, "app/__init__.py": b""})
    place = where if "target" in where else f"--prefix={tmp_path}/user"
    pip = [PROGRAM[0], "-m", "pip", "install", "-q", "--no-index", place, wheel]
    subprocess.run(pip, cwd=tmp_path, check=True)
    assert mapped(execute(*command, env=env).out, "libcublas")


def test_a_venv_that_comes_into_view(execute, tmp_path):
    command = ("sh", "-c", 'ls "$GPU_ENV/lib"')
    (tmp_path / "requirements.txt").touch()
    assert "libcublas" not in execute(*command, code=None).out
    venv_that_lacks(tmp_path / "any-name")
    assert "libcublas" in execute(*command).out
    other = venv_that_lacks(tmp_path / "far/other", CUBLAS, "libcudnn.so.8")
    assert "libcudnn" in execute(*command, env={"VIRTUAL_ENV": other}).out


def test_only_the_words_that_were_read_tell_answers_apart(execute, tmp_path):
    venv_that_lacks(tmp_path / "venv")
    script(tmp_path / "train", f"#!/usr/bin/env -S {tmp_path}/venv/bin/python -B -u\n{LOAD}")
    script(tmp_path / "other", "#!/usr/bin/env -S printenv GPU_ENV\n")
    assert not was_quick(execute("nice", "./train", "1", env=TIMED))
    again = execute("nice", "./train", "2", "3", env=TIMED)
    assert was_quick(again) and mapped(again.out, "libcublas")
    assert execute("nice", "./other", env=TIMED, code=1).out == ""
    execute("nice", "-n", "1", code=125)
    assert mapped(execute("nice", "-n", "1", "./train").out, "libcublas")


def test_the_answer_is_shared_only_with_machines_of_the_same_kind(tmp_path):
    require_namespaces("--mount", "--uts")

    def is_quick_on(node, driver=None, card="0x20b0"):
        system = tmp_path / f"sys-{driver}-{card}"
        system.mkdir(exist_ok=True)
        if driver:
            script(system / "module/nvidia/version", driver)
            script(system / "bus/pci/drivers/nvidia/0000:01:00.0/device", card)
        become = 'hostname "$1" && mount --bind "$2" /sys && shift 2 && exec env "$@"'
        command = ["unshare", "--mount", "--uts", "sh", "-c", become, "sh", node, system]
        command += ["PYTHONPROFILEIMPORTTIME=1", *PROGRAM, "exec", "--", "true"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return "gpu_env.cli.main" not in done.stderr

    assert not is_quick_on("n1", "535.104")
    assert is_quick_on("n2", "535.104")
    assert not is_quick_on("n1", "580.95")
    assert not is_quick_on("n1", "535.104", card="0x2330")
    assert [is_quick_on(node) for node in ("login1", "login1", "login2")] == [False, True, False]


@pytest.fixture
def checked(cli, tmp_path):
    """`exec` of a program that lacks cuBLAS, with checks, on libraries built from `source`."""

    def prepare(source):
        wheels = small_wheels(tmp_path / "small", SONAMES, source)
        cli("manifest", "--kind=small", "--cuda=11.8", "-o", "small.toml", wheels)
        program = executable(tmp_path / "main", needs=[CUBLAS])
        ours = ("--manifest=small.toml", "--kind=small", "--wheelhouse", wheels, "--offline")
        return lambda *options, **more: cli("exec", *ours, *options, "--", program, **more)

    return prepare


def test_wrong_numbers_stop_every_start_on_that_node(cli, checked, tmp_path):
    run = checked(idle_libraries())
    env = stand_in_driver(tmp_path / "driver", more_source=idle_gpu())
    bad, other = ({**env, **TIMED, "SLURMD_NODENAME": node} for node in ("bad", "other"))
    first = run(env=bad, code=1)
    assert first.out == "" and "`--no-smoke`" in first.err
    assert mapped(run(env=other).out, "libcublas") and was_quick(run(env=other))
    assert run(env=bad, code=1).out == ""
    overruled = run("--no-smoke", env=bad)
    assert mapped(overruled.out, "libcublas") and "failed" in overruled.err

    again = shlex.split(re.findall("`gpu-env (smoke [^`]*)`", first.err)[-1])
    cli(*again, env=other, code=1)
    assert run(env=other, code=1).out == ""


def test_a_failed_load_stops_it_until_the_check_passes(cli, checked, tmp_path):
    broken = """#include <stdlib.h>
    __attribute__((constructor)) void f() { if (getenv("BREAK")) abort(); }"""
    run = checked(broken + idle_libraries())
    first = run(env={"BREAK": 1}, code=1)
    assert "failed load" in first.err and (second := run(code=1)).out == ""
    checks, _, refusal = first.err.partition("\nerror: ")
    assert "\nfail  load" in checks
    assert re.findall("`.*?`", second.err) == re.findall("`.*?`", refusal)
    cli(*shlex.split(re.findall("`gpu-env (smoke [^`]*)`", first.err)[-1]), code=5)
    assert mapped(run().out, "libcublas")
