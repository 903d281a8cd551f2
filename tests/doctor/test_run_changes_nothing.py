"""A job under `doctor --run` writes, reads and ends as it does alone."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
import termios
import time
import tty
from contextlib import suppress
from pathlib import Path

import pytest

from gpu_env.system import machine
from gpu_env.system.watch import decoys
from gpu_env.system.watch.inotify import Opens
from tests.support.cli import PROGRAM
from tests.support.needs import require, require_namespaces
from tests.support.slurm import running_slurm
from tests.support.users import ALICE, needs_root

DOCTOR = [*PROGRAM, "doctor", "--json", "--run", "--"]
# It answers each signal with its name, and ends at SIGRTMIN, which comes after all others.
LISTENER = """
import os, signal
heard = signal.valid_signals() - {signal.SIGCHLD}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print(os.getpid(), flush=True)
while (number := signal.sigwait(heard)) != signal.SIGRTMIN:
    print(signal.Signals(number).name, flush=True)
"""
SLEEPER = ["sh", "-c", "echo $$; exec sleep 600"]


@pytest.fixture
def start(tmp_path):
    """Start `doctor` as a shell starts a job: as the leader of a group, in this session."""
    started = []

    def run(*job, before=(), **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "process_group": 0}
        command = [*before, *DOCTOR, *map(str, job)]
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes | options))
        return started[-1]

    yield run
    for doctor in started:
        with doctor, suppress(ProcessLookupError):
            os.killpg(doctor.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def run_finding(doctor):
    [finding] = [each for each in json.load(doctor.stdout)["findings"] if each["id"] == "run"]
    return finding


def assert_same(folder, job, before=""):
    """The job's output and files are the same with and without `doctor`. Gives that output."""
    results = []
    for name, words, streams in (("alone", job, "2>&1"), ("seen", DOCTOR + job, "2>&1 >/dev/null")):
        (place := folder / name).mkdir()
        line = f"{before}\n{shlex.join(words)} {streams}"
        out = subprocess.run(["bash", "-c", line], cwd=place, stdout=subprocess.PIPE).stdout
        results.append((out, {file.name: file.read_bytes() for file in place.iterdir()}))
    assert results[0] == results[1]
    return results[0][0].decode()


CLOSES_ALL = "import os; os.closerange(3, 99); f = open('out', 'w'); import ssl; print(f.fileno())"
DLERROR = """
import ctypes
for name in "libcublas.so.11", "libcudnn.so":
    try: ctypes.CDLL(name, use_errno=True)
    except OSError as error: print(error, ctypes.get_errno())
"""
SIGNAL_STATE = ["grep", "^Sig[BI]", "/proc/self/status"]
JOBS = {
    "a shell's descriptor": ("", ["bash", "-c", "exec 3>out; echo a >&3; ls /proc/self/fd"]),
    "closed descriptors": ("", [sys.executable, "-c", CLOSES_ALL]),
    "the loader's error": ("", [sys.executable, "-c", DLERROR]),
    "a limit on files": ("ulimit -f 0", ["sh", "-c", "/bin/echo done"]),
    "an inherited descriptor": ("exec 7>out", ["sh", "-c", "echo a >&7"]),
    "closed input": ("exec <&-", ["cat"]),
    "its temporary folder": ("export TMPDIR=$PWD", ["ls", "-A"]),
    "signals": ("", SIGNAL_STATE),
    "ignored signals": ("trap '' HUP INT QUIT TERM CHLD", SIGNAL_STATE),
    "signals that Python ignores too": ("trap '' PIPE XFSZ", SIGNAL_STATE),
    "a default for the path": ("", ["sh", "-c", "echo ${LD_LIBRARY_PATH:-/opt/lib}"]),
    "the path as a default": (
        "",
        ["sh", "-c", "LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-/a} env | grep ^LD_"],
    ),
    "much output": ("", ["seq", "3000000"]),
}


@pytest.mark.parametrize(("before", "job"), JOBS.values(), ids=JOBS)
def test_output_and_files(tmp_path, before, job):
    assert_same(tmp_path, job, before)


@pytest.mark.parametrize("options", ["rw", "ro"])
def test_a_private_tmp(tmp_path, options):
    require_namespaces("--mount")
    mounts = f"for at in /tmp /dev/shm /proc; do mount -t tmpfs -o {options} none $at; done"
    job = ["unshare", "--mount", "sh", "-c", f"{mounts}; /bin/echo a | cat"]
    assert assert_same(tmp_path, job) == "a\n"


@needs_root
def test_another_user(tmp_path):
    require("setpriv")
    job = ["setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups", "/bin/echo", "a"]
    assert assert_same(tmp_path, job) == "a\n"


def test_a_background_child_outlives_doctor(tmp_path, start):
    (tmp_path / "in").write_text("1,2\n")
    os.mkfifo(tmp_path / "go")
    doctor = start("sh", "-c", "(read word < go; cat in > out.csv; echo late) &")
    doctor.wait(timeout=60)
    assert run_finding(doctor)["status"] != "fail"
    (tmp_path / "go").write_text("\n")
    assert doctor.stderr.read() == "late\n"
    assert (tmp_path / "out.csv").read_text() == "1,2\n"


def test_nobody_can_make_the_folder_that_a_later_child_searches(start):
    doctor = start("sh", "-c", "env | grep ^LD_LIB")
    folder = Path(doctor.communicate()[1].strip().partition("=")[2])
    with pytest.raises(OSError, match="/proc/"):
        folder.mkdir(parents=True)


def test_a_scan_of_the_library_path_finds_no_library(start):
    doctor = start("sh", "-c", "ls $(env | sed -n 's/^LD_LIB[A-Z_]*=//p')")
    assert doctor.communicate()[1] in ("tls\n", "glibc-hwcaps\n")


@pytest.mark.parametrize("glibc", ["2.37", "2.39"])
def test_the_loader_reaches_the_decoys_of_a_later_glibc(monkeypatch, glibc):
    """2.39 stands for a processor for which the loader searches no subfolder."""
    require("ld.so")
    loader = subprocess.run(["ld.so", "--list-diagnostics"], capture_output=True, text=True).stdout
    platform = loader.partition('dl_platform="')[2].partition('"')[0]
    monkeypatch.setattr(machine, "glibc", lambda: glibc)
    if glibc == "2.39":
        monkeypatch.setattr(machine, "processor", lambda: platform)
        monkeypatch.setattr(decoys, "_HWCAPS", {})
    opens = Opens()
    with decoys.decoys(["libc.so.6"]) as made:
        opens.watch(made.folder)
        subprocess.run(["/bin/true"], env={"LD_LIBRARY_PATH": made.entry}, check=True)
        assert list(opens.read()) == [(made.folder, "libc.so.6")]
    opens.close()


def test_a_descriptor_that_the_job_closes_is_closed(start):
    ours, its = os.pipe()
    doctor = start("bash", "-c", f"exec {its}>&-; read word", pass_fds=[its], stdin=subprocess.PIPE)
    os.close(its)
    with open(ours) as pipe:
        assert pipe.read() == "" and doctor.poll() is None
    assert '"bash ended with status 0' in doctor.communicate("\n")[0]


def to_each_process(pid, number):
    """As Slurm and systemd do."""
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    for each in (*map(int, children), pid):
        os.kill(each, number)


@pytest.mark.parametrize("send", [os.kill, os.killpg, to_each_process])
def test_each_signal_arrives_once(start, send):
    require("pgrep")
    doctor = start(sys.executable, "-c", LISTENER)
    doctor.stderr.readline()
    for name in ("SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU"):
        send(doctor.pid, signal.Signals[name])
        assert doctor.stderr.readline() == f"{name}\n"
    os.kill(doctor.pid, signal.SIGRTMIN)
    assert doctor.stderr.read() == ""
    assert "ended with status 0" in run_finding(doctor)["summary"]


def test_a_job_with_a_group_of_its_own_gets_the_groups_signal(start):
    doctor = start("timeout", "600", *SLEEPER)
    job = int(doctor.stderr.readline())
    os.killpg(doctor.pid, signal.SIGTERM)
    wait_until(lambda: state(job) == "Z")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_that_ends_the_job(start, number):
    doctor = start(*SLEEPER)
    job = int(doctor.stderr.readline())
    doctor.send_signal(number)
    wait_until(lambda: state(job) == "Z")
    if number != signal.SIGKILL:
        finding = run_finding(doctor)
        assert f"was ended by signal {number}" in finding["summary"] and finding["status"] == "skip"
    assert doctor.wait() == -number


def test_ctrl_c_stops_the_callers_loop(tmp_path, start):
    loop = start(*SLEEPER, before=["bash", "-c", '"$@"; touch went-on', "bash"])
    loop.stderr.readline()
    os.killpg(loop.pid, signal.SIGINT)
    assert loop.wait() == -signal.SIGINT and not (tmp_path / "went-on").exists()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_stop_and_continue(start, send):
    doctor = start(*SLEEPER)
    job = int(doctor.stderr.readline())
    for _ in range(2):
        send(doctor.pid, signal.SIGTSTP)
        wait_until(lambda: state(job) == state(doctor.pid) == "T")
        send(doctor.pid, signal.SIGCONT)
        wait_until(lambda: "T" not in (state(job), state(doctor.pid)))


def test_a_reader_that_goes_away(start):
    doctor = start("yes")
    doctor.stderr.readline()
    doctor.stderr.close()
    assert f"was ended by signal {signal.SIGPIPE}" in run_finding(doctor)["summary"]


def test_a_closed_standard_error(start):
    job = ["sh", "-c", "echo a && ! [ -e /proc/self/fd/2 ]"]
    doctor = start(*job, before=["sh", "-c", 'exec "$@" 2>&-', "sh"])
    assert "status 0" in run_finding(doctor)["summary"]


def test_a_full_disk_does_not_end_the_job(start):
    with open("/dev/full", "w") as full:
        assert "status 0" in run_finding(start("seq", "100000", stderr=full))["summary"]


def test_a_terminal(start):
    require("setsid")
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (31, 97))
    code = f"import os; print(*os.get_terminal_size(), input())\n{LISTENER}"
    job = [sys.executable, "-c", code]
    doctor = start(*job, before=["setsid", "--ctty"], stdin=its, stderr=its, process_group=None)
    os.close(its)
    with open(ours, "r+b", buffering=0) as terminal:
        terminal.write(b"typed\n")
        assert [terminal.readline(), terminal.readline()] == [b"typed\r\n", b"97 31 typed\r\n"]
        terminal.readline()
        terminal.write(b"\x03")
        assert terminal.readline().replace(b"^C", b"") == b"SIGINT\r\n"
        doctor.send_signal(signal.SIGRTMIN)
        assert "status 0" in run_finding(doctor)["summary"]
        with pytest.raises(OSError, match="Input/output"):
            terminal.readline()


FULL_SCREEN = {
    "less": ["less", "lines"],
    "more": ["more", "lines"],
    "curses": [sys.executable, "-c", "import curses; curses.wrapper(lambda s: s.getch())"],
}


@pytest.mark.parametrize("job", FULL_SCREEN.values(), ids=FULL_SCREEN)
def test_a_full_screen_program_gets_its_keys(tmp_path, start, job):
    require("setsid", job[0])
    (tmp_path / "lines").write_text("line\n" * 100)
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (24, 80))
    modes = termios.tcgetattr(its)
    before = ["env", "-u", "LESS", "TERM=xterm", "setsid", "--ctty"]
    doctor = start(*job, before=before, stdin=its, stderr=its, process_group=None)
    wait_until(lambda: not termios.tcgetattr(its)[tty.LFLAG] & termios.ICANON)
    os.write(ours, b"q")
    assert "status 0" in run_finding(doctor)["summary"]
    assert termios.tcgetattr(its) == modes
    os.close(ours)
    os.close(its)


def test_slurm(tmp_path):
    (tmp_path / "in").write_text("1,2\n")
    os.mkfifo(tmp_path / "go")

    def watch(*job):
        done = subprocess.run(slurm.command(*DOCTOR, *job), cwd=tmp_path, capture_output=True)
        [run] = [each for each in json.loads(done.stdout)["findings"] if each["id"] == "run"]
        return run["status"], done.stderr

    with running_slurm() as slurm:
        assert watch("srun", "--nodes=2", "cat", "in") == ("skip", b"1,2\n1,2\n")
        batch = "read word < go; cat in > out.csv; touch done"
        assert watch("sbatch", "--wrap", batch)[0] == "skip"
        (tmp_path / "go").write_text("\n")
        slurm.wait_until((tmp_path / "done").exists)
        assert (tmp_path / "out.csv").read_text() == "1,2\n"

        log = tmp_path / "log"
        script = f"exec {shlex.join([*DOCTOR, sys.executable, '-c', LISTENER])}"
        job = slurm.run("sbatch", "--parsable", f"--output={log}", "--wrap", script).strip()
        slurm.wait_until(lambda: log.exists() and log.read_text())
        for name, reach in (("USR1", "--batch"), ("USR2", "--full")):
            slurm.run("scancel", f"--signal={name}", reach, job)
            slurm.wait_until(lambda name=name: name in log.read_text())
        slurm.run("scancel", f"--signal={int(signal.SIGRTMIN)}", "--batch", job)
        slurm.wait_until(lambda: "status 0" in log.read_text())
        assert log.read_text().split()[1:4] == ["SIGUSR1", "SIGUSR2", "{"]
