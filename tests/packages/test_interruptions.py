"""Large wheels, and what a failure or a kill leaves of a venv that worked."""

import json
import os
import subprocess
import sys
import time

import pytest

from gpu_env.packages import staging
from gpu_env.system.native import filing
from tests.packages.test_advise import A100, GTX_1070, RTX_5090
from tests.packages.test_sync import LOCK, python, uv, write
from tests.support.cli import PROGRAM
from tests.support.package_index import add_large, source_files
from tests.support.site import snapshot

WORKS = "import torch, torchaudio; print(torch.VERSION, torchaudio.VERSION)"


@pytest.mark.parametrize("states_hashes", [True, False])
def test_a_large_wheel_resumes_after_a_kill(
    clone, sync, index, more, states_hashes, tmp_path, monkeypatch
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    sync(*A100)
    before, wheel = snapshot(clone), add_large(more)
    index.states_hashes, index.sent, index.stall_at = states_hashes, 0, 20_000_000
    write(clone, {"requirements.txt": "trainer\ntorchaudio\nlarge\n"})
    with subprocess.Popen([*PROGRAM, "sync", clone, *A100], stderr=subprocess.DEVNULL) as killed:
        spools = os.path.join(os.environ["GPU_ENV_HOME"], "packages/spools")
        while _held(spools) < 15_000_000:
            assert killed.poll() is None
            time.sleep(0.02)
        killed.kill()
    while list(scratch.glob("gpu-env-*/*.toml")):  # They may hold a login.
        time.sleep(0.02)
    now = snapshot(clone)
    assert {path for path in before if now[path] != before[path]} == {"requirements.txt"}

    index.stall_at = None
    assert sync(*A100)["downloaded_bytes"] <= wheel.stat().st_size - 15_000_000
    assert subprocess.check_output([clone / ".venv/bin/tool"], text=True) == "7\n"
    (small,) = clone.glob(".venv/lib/*/site-packages/large/part299/small.txt")
    assert small.read_bytes() == b"text" * 299
    assert not list(clone.glob(".*.gpu-env"))
    uv(clone, "pip", "uninstall", "large")
    assert not [*clone.glob(".venv/lib/*/site-packages/large*"), *clone.glob(".venv/bin/tool")]


def _held(spools):
    names = os.listdir(spools) if os.path.isdir(spools) else []
    total = 0
    for name in (name for name in names if name.endswith(".journal")):
        with open(os.path.join(spools, name)) as journal:
            rows = [line.split() for line in journal if line.endswith("\n")][1:]
        total += sum(int(end) - int(start) for start, end in rows)
    return total


def test_a_second_project_shares_a_large_wheel_unless_it_was_edited(cli, more, index, tmp_path):
    size = add_large(more).stat().st_size

    def downloaded(name):
        write(tmp_path / name, {"requirements.txt": "large\n"})
        return cli("sync", tmp_path / name, "--json").json["downloaded_bytes"]

    assert [downloaded("a"), downloaded("b")] == [size, 0]
    assert cli("gc", "--json").json["freed_bytes"] == 0
    (edited,) = tmp_path.glob("a/.venv/lib/*/site-packages/large/__init__.py")
    edited.write_text("VERSION = 'edited'")
    assert downloaded("c") == size
    assert python(tmp_path / "c", "import large; print(large.VERSION)") == "1.0"
    subprocess.run(["rm", "-r", tmp_path / "c"], check=True)
    assert cli("gc", "--json").json["freed_bytes"] > 30_000_000


def test_a_large_wheel_with_a_wrong_byte_is_refused(clone, sync, index, more):
    add_large(more)
    write(clone, {"requirements.txt": "large\n"})
    index.flip = 20_000_000
    assert "not the pinned file" in sync(code=4)["error"]["message"]
    assert os.listdir(clone) == ["requirements.txt"]


def test_a_failed_resolution_or_build_changes_nothing(clone, sync):
    sync(*A100)
    before = snapshot(clone / ".venv"), (clone / LOCK).read_bytes()
    write(clone / "ops", source_files("ops") | {"setup.py": "raise RuntimeError('no such header')"})
    for lines, code in [("torch==2.6.0", 3), ("absent", 2), ("torch==2.11.0\n./ops", 1)]:
        write(clone, {"requirements.txt": lines})
        error = sync(*RTX_5090, code=code)["error"]
        assert (snapshot(clone / ".venv"), (clone / LOCK).read_bytes()) == before
    assert "no such header" in error["cause"]


def test_a_kill_at_any_step_leaves_a_venv_that_works(clone, sync):
    sync(*A100)
    command = [sys.executable, "-m", "tests.support.killer"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as killer:

        def run(target, step):
            arguments = ["sync", str(clone), "--no-smoke", "--upgrade", *target]
            print(json.dumps([arguments, step]), file=killer.stdin, flush=True)
            return json.loads(killer.stdout.readline())

        steps = run(GTX_1070, -1)[1]
        seen = set()
        for step in range(steps // 8, steps, steps // 8):
            assert run(A100, -1)[0] == 0
            if run(GTX_1070, step)[0] < 0:
                seen.add(python(clone, WORKS))
    assert seen == {"2.10.0 2.10.0", "2.7.1 2.7.1"}


def test_where_two_folders_cannot_swap_a_kill_between_the_renames_is_undone(
    clone, sync, monkeypatch
):
    sync(*A100)
    stage = staging.Stage(clone / ".venv")
    stage.room.mkdir()
    stage.begin()
    monkeypatch.setattr(filing, "exchange", lambda *_: False)
    stage.commit()
    stage.clear()
    (clone / ".venv").rename(stage.room / "old")
    assert (
        "making"
        not in subprocess.run(
            [*PROGRAM, "sync", clone, *A100], capture_output=True, text=True, check=True
        ).stderr
    )
    assert python(clone, WORKS) == "2.10.0 2.10.0"
