"""Kills, Ctrl-C, and several commands at once."""

import itertools
import json
import random
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from gpu_env.system.machine import node_name
from tests.support import killer
from tests.support.file_systems import refusing
from tests.support.index import Index
from tests.support.site import flip_byte, make_site, snapshot, started, wait_until


def spooled(home):
    journals = (path.read_text().splitlines()[1:] for path in home.glob("*/partial/*.journal"))
    return sum(int(end) - int(start) for lines in journals for start, end in map(str.split, lines))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_download_resumes_and_leaves_no_litter(cli, home, large_site, large_index, how):
    install = [*large_site.install, "--index-url", large_index.url]
    large_index.stall_at = 0.7 * large_site.size
    with started(*install, env={"GPU_ENV_TIMEOUT": "600"}) as process:
        wait_until(lambda: spooled(home) > 0.6 * large_site.size)
        process.send_signal(how)
        message = process.communicate(timeout=60)[1]
    if how == signal.SIGINT:
        assert process.returncode == 130 and "error: interrupted" in message
    assert not (home / "envs/site").exists()

    large_index.stall_at = None
    assert cli(*install).json["downloaded_bytes"] < 0.4 * large_site.size
    assert list(home.glob("*/partial/*")) == list(home.glob("*/staging/*")) == []
    cli("verify")


def test_ctrl_c_does_not_wait_for_a_silent_index(small_site, small_index):
    released = threading.Event()
    small_index.intercept = lambda _: released.wait()
    install = [*small_site.install, "--index-url", small_index.url]
    with started(*install, env={"GPU_ENV_TIMEOUT": "600"}) as process:
        wait_until(lambda: small_index.requests)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 130
    released.set()


LINGERING = """
import os, signal, threading, time
from gpu_env.__main__ import main
def linger():
    threading.main_thread().join()
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(30)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=linger).start()
main()
"""


def test_another_ctrl_c_ends_it_while_threads_still_work():
    done = subprocess.run([sys.executable, "-c", LINGERING, "--version"], capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")


def test_a_file_that_changes_in_mid_resume_is_fetched_afresh(cli, home, large_site, large_index):
    install = [*large_site.install, "--index-url", large_index.url, "--connections", "1"]
    large_index.flip, large_index.stall_at = 1_000_000, 10_000_000
    with started(*install):
        wait_until(lambda: spooled(home) > 5_000_000)
    large_index.flip = large_index.stall_at = None
    assert "fetching it afresh" in cli(*install).err
    cli("verify")


@pytest.mark.parametrize("flock", [None, "ENOSYS"])
def test_eight_installs_at_once_make_one_download(cli, tmp_path, large_site, large_index, flock):
    env = refusing(tmp_path, flock=flock) if flock else {}
    install = [*large_site.install, "--index-url", large_index.url]
    with ExitStack() as stack:
        names = [f"env{number % 4}" for number in range(8)]
        running = [stack.enter_context(started(*install, "--name", n, env=env)) for n in names]
        results = [json.loads(process.communicate()[0]) for process in running]
    assert sorted(result["downloaded_bytes"] for result in results) == [0] * 7 + [large_site.size]
    for name in set(names):
        cli("verify", "--env", name)


def test_a_download_waits_for_another_into_the_same_folder(tmp_path, small_site, small_index):
    download = ["download", *small_site.choose, "--index-url", small_index.url, "-d", tmp_path]
    small_index.stall_at = 0
    with started(*download) as first:
        wait_until(small_index.fetched)
        with started(*download) as second:
            assert any("waiting" in line for line in second.stderr)
            small_index.stall_at = None
            assert (first.wait(), second.wait()) == (0, 0)
    assert snapshot(tmp_path) == snapshot(small_site.wheels)


def test_gc_and_remove_wait_for_an_install(cli, large_site, large_index):
    cli(*large_site.install, *large_site.local, "--name", "old", "--only", "cublas")
    large_index.stall_at = 10_000_000
    with started(*large_site.install, "--index-url", large_index.url) as install:
        wait_until(lambda: large_index.sent >= 10_000_000)
        with started("gc") as gc, started("remove", "old") as remove:
            for process in (gc, remove):
                holder = f"process {install.pid} on {node_name()}"
                assert f"waiting for another gpu-env, {holder}" in process.stderr.readline()
            large_index.stall_at = None
            assert [process.wait() for process in (install, gc, remove)] == [0, 0, 0]
    cli("verify", "--env", "site")


@pytest.fixture
def forked():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", killer.__file__], **pipes) as server:

        def run(*arguments, kill_at=None):
            print(json.dumps([list(map(str, arguments)), kill_at]), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield run


QUICK_KILLS = [("install", "in an existing folder"), ("reinstall", "in the home")]
KILLS = [
    pytest.param(*case, marks=() if case in QUICK_KILLS else pytest.mark.slow)
    for case in itertools.product(
        ["install", "reinstall", "repair", "remove", "gc"], ["in the home", "in an existing folder"]
    )
]


@pytest.mark.parametrize(("action", "form"), KILLS)
def test_after_a_kill_it_is_whole_or_absent_and_a_rerun_succeeds(
    forked, home, tmp_path, action, form
):
    """Twenty kills for each of the ten cases."""
    site = make_site(tmp_path / "site", bulk=400_000)
    prefix, where = home / "envs/site", []
    if form == "in an existing folder":
        prefix = tmp_path / "given"
        prefix.mkdir()
        where = ["--prefix", prefix]

    def must(*arguments):
        code, steps = forked(*arguments)
        assert code == 0, arguments
        return steps

    def state():
        record = prefix / "gpu-env.json"
        if not record.exists():
            assert not (prefix / "lib").exists()
            return None
        assert (prefix / "lib/libcudart.so").is_file()
        return snapshot(record.resolve().parent)

    with Index(site.wheels) as index:
        install = [*site.install, *where, "--index-url", index.url]
        command = {
            "repair": ["verify", "--repair", "--index-url", index.url],
            "remove": ["remove", "site"],
            "gc": ["gc"],
        }.get(action, install)

        def prepare():
            forked("remove", "site")
            must("gc")
            assert litter(home, prefix) == []
            if action != "install":
                must(*install, "--only", "runtime,cublas")
            if action in ("repair", "remove"):
                must(*install)
                flip_byte(prefix / "lib/libcublas.so.11")
            if action == "gc":
                must(*install, "--only", "runtime", "--replace")
            return state()

        prepare()
        steps, after = must(*command), state()
        moments, kills = random.Random(f"{action} {form}"), 0
        while kills < 20:
            before = prepare()
            if forked(*command, kill_at=moments.randrange(steps))[0] != -signal.SIGKILL:
                continue
            kills += 1
            assert state() in (before, after)
            code = forked(*command)[0]
            assert code == 0 or (action == "remove" and litter(home / "envs", prefix) == [])
            assert state() == after


def litter(home, prefix):
    paths = [*home.rglob("*"), *Path(prefix).glob("*")]
    return [p for p in paths if (p.is_symlink() or p.is_file()) and p != home / "store-v1/lock"]
