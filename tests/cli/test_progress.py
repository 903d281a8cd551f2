import os
import pty
import re
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import gpu_env
from gpu_env.cli import progress
from gpu_env.cli.main import run_command_line
from gpu_env.cli.meter import Meter
from tests.support.cli import PROGRAM

MB = 1_000_000
LINE = r"[\d.]+ MB of 52\.0 MB \(\d+%\), [\d.]+ [kM]B/s, about \d+ (?:s|min) left"


class Sized:
    def __init__(self, megabytes):
        self.size = megabytes * MB


def test_the_time_left_counts_every_wheel_and_only_new_bytes():
    clock = SimpleNamespace(now=0)
    resumed, local, waiting = wheels = Sized(600), Sized(300), Sized(100)
    meter = Meter(wheels, lambda: clock.now)
    assert meter.line() == "  0 bytes of 1.00 GB (0%)"

    meter.progress(resumed, 200 * MB)
    meter.finished(local)
    assert meter.line() == "  500.0 MB of 1.00 GB (50%)"
    clock.now = 10
    meter.progress(resumed, 300 * MB)
    assert meter.line() == "  600.0 MB of 1.00 GB (60%), 10.0 MB/s, about 40 s left"

    clock.now = 30
    meter.progress(resumed, 302 * MB)
    assert meter.line() == "  602.0 MB of 1.00 GB (60%), 100 kB/s, about 1 h 6 min left"
    clock.now = 50
    assert meter.line() == "  602.0 MB of 1.00 GB (60%), no data is arriving"

    meter.finished(resumed)
    meter.progress(waiting, 100 * MB)
    assert (meter.line(), meter.complete) == ("  1.00 GB of 1.00 GB (100%), finishing", False)


def slowly(site, index):
    index.rate = 20 * MB
    return [*map(str, site.install), "--index-url", index.url, "--connections", "1"]


def test_a_log_repeats_one_overall_line(large_site, large_index, monkeypatch, capfd):
    monkeypatch.setattr(progress._Log, "interval", 0.2)
    assert run_command_line(slowly(large_site, large_index)) == 0
    log = capfd.readouterr().err
    assert len(re.findall(rf"(?m)^  {LINE}$", log)) > 1
    assert log.count("verified") == 1 and " wheels: downloaded, verified" in log
    assert "\r" not in log and "\x1b" not in log


def test_a_terminal_redraws_the_line_in_place(large_site, large_index):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "80"}
    command, screen = [*PROGRAM, *slowly(large_site, large_index)], b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=env) as process:
        os.close(theirs)
        with suppress(OSError):
            while data := os.read(ours, 4096):
                screen += data
    os.close(ours)
    assert process.returncode == 0
    assert len(re.findall(rf"\r\x1b\[2K  {LINE}", screen.decode())) > 1
    assert re.search(rb"\r\x1b\[2K  4 wheels: downloaded, verified", screen)
    assert screen.count(b"\x1b[?7l") == screen.count(b"\x1b[?7h") > 1


def test_a_reporter_that_knows_only_the_first_releases_methods(small_site, small_index):
    class Mine(gpu_env.Reporter):
        def __init__(self):
            self.held, self.ways = {}, set()

        def progress(self, wheel, done):
            self.held[wheel] = done

        def finished(self, wheel, how):
            self.ways.add(how)

    mine, where = Mine(), {"manifest": small_site.manifest, "index_url": small_index.url}
    done = gpu_env.install("site", **where, smoke=False, reporter=mine)
    assert mine.held == {wheel: wheel.size for wheel in done.environment.plan.wheels}
    assert mine.ways == {"downloaded"}
