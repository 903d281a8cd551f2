"""`export`, `module` and `link` after a kill, and beside others who write in the same place."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext

import pytest

from gpu_env.activation import owned
from gpu_env.model.errors import InputError
from gpu_env.model.reporter import Reporter
from gpu_env.operations.export import writing
from gpu_env.operations.export.parts import Part
from gpu_env.operations.export.run import export
from gpu_env.prefix.record import open_environment
from gpu_env.system import files
from tests.support import killer
from tests.support.environments import make_environment
from tests.support.file_systems import network_disk, refusing, small_disk
from tests.support.site import snapshot, started
from tests.support.venvs import make_venv

OLD_DISKS = {
    "no-replace": {},
    "hard links": {"renameat2": "EINVAL"},
    "neither": {"renameat2": "EINVAL", "link": "EPERM", "linkat": "EPERM"},
}


@pytest.fixture(autouse=True)
def prefix(tmp_path):
    return make_environment(tmp_path)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def kill_at_each_step(command, folder, prepare, env=None):
    """The retry must leave what an undisturbed run leaves."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Byte code that is written on the way would count among the steps.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | (env or {})
    with subprocess.Popen([sys.executable, "-P", killer.__file__], env=env, **pipes) as server:

        def run(kill_at=None):
            print(json.dumps([list(map(str, command)), kill_at]), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        def state():
            return {path: what for path, what in snapshot(folder).items() if "pycache" not in path}

        prepare()
        code, steps = run()
        whole = state()
        assert code == 0 and steps > 5
        for step in range(steps):
            prepare()
            if run(step)[0] == -signal.SIGKILL:
                assert run()[0] == 0, step
            assert state() == whole, step


def kills(*cases):
    return [
        pytest.param(*case, marks=pytest.mark.slow if n else ()) for n, case in enumerate(cases)
    ]


@pytest.mark.parametrize(
    ("name", "disk"),
    kills(
        ("there", "no-replace"),
        *[("there", "hard links"), ("there", "neither"), ("new", "no-replace")],
        *[("new", "hard links"), ("a.tar", "hard links"), ("a.tgz", "neither")],
    ),
)
def test_an_export_can_be_repeated_after_any_kill(tmp_path, out, name, disk):
    def prepare():
        shutil.rmtree(out)
        (out / "there").mkdir(parents=True)

    env = refusing(tmp_path, **OLD_DISKS[disk]) if OLD_DISKS[disk] else {}
    kill_at_each_step(["export", out / name], out, prepare, env)


def test_a_link_can_be_repeated_after_any_kill(out):
    site = make_venv(out)

    def prepare():
        shutil.rmtree(site)
        site.mkdir()

    kill_at_each_step(["link", out], site, prepare)


def test_the_part_of_an_earlier_release_is_cleaned_up(cli, out):
    (out / ".gpu-env-export-k3_x9q1z/export/lib").mkdir(parents=True)
    cli("export", out)
    assert not list(out.glob(".*"))


def test_a_live_part_is_spared_and_a_dead_one_is_not(cli, out):
    live, dead = Part.of(out / "live"), Part.of(out / "dead")
    with live.held(Reporter()):
        live.staged.write_text("half")
        dead.staged.mkdir(parents=True)
        cli("export", out / "other")
        with started("export", out / "live") as second:
            assert "waiting" in second.stderr.readline()
        assert live.staged.read_text() == "half" and not dead.folder.exists()


@pytest.mark.parametrize("disk", ["local", "network", "no links"])
@pytest.mark.parametrize(
    ("name", "theirs"), [("a.tar", "a.tar"), ("new", "new/notes"), (".", "version.txt")]
)
def test_what_appears_at_the_last_moment_stays(monkeypatch, tmp_path, out, disk, name, theirs):
    move = Part.move_to

    def late(part, destination):
        (out / theirs).parent.mkdir(exist_ok=True)
        (out / theirs).write_text("mine")
        if disk != "local":  # Even a look just before the rename is too early.
            lexists = os.path.lexists
            monkeypatch.setattr(os.path, "lexists", lambda p: p != out / theirs and lexists(p))
        move(part, destination)

    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "no hard links")

    monkeypatch.setattr(Part, "move_to", late)
    if disk == "no links":
        monkeypatch.setattr(os, "link", refuse)
    with nullcontext() if disk == "local" else network_disk(out):
        with pytest.raises(InputError, match="there already"):
            export(open_environment(None), out / name, [], Reporter())
        assert (out / theirs).read_text() == "mine"
        assert set(snapshot(out)) == {theirs, theirs.partition("/")[0]}


def test_a_module_or_link_spares_a_file_that_appears(monkeypatch, out):
    rename = files.rename_new

    def late(source, destination):
        destination.write_text("mine")
        rename(source, destination)

    monkeypatch.setattr(files, "rename_new", late)
    with pytest.raises(InputError, match="did not write"):
        owned.write_all({out / "file": f"# {owned.STAMP}"})
    assert [path.read_text() for path in out.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["a.tar", "folder"])
def test_the_size_that_is_checked_is_the_size_on_disk(monkeypatch, out, name):
    asked = []
    monkeypatch.setattr(writing.space, "shortage", lambda _, needed: asked.append(needed))
    with small_disk(out, "4m"):
        export(open_environment(None), out / name, [], Reporter())
        used = shutil.disk_usage(out).used
        assert asked == [(out / name).stat().st_size if name == "a.tar" else used]


def test_a_compressed_export_needs_only_its_own_size(cli, tmp_path, out):
    make_environment(tmp_path, "large", source="char padding[1000000] = {1};")
    with small_disk(out, "200k"):
        assert "--prefix" not in cli("export", out / "a.tar", code=1).err
        cli("export", out / "a.tar.gz")
