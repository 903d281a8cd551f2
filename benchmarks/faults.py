"""Put gpu-env, uv and pip through the same faults, on 102 MB of NVIDIA's real wheels.

    python -m benchmarks.faults [--kills 20]

The disk-full row mounts a tmpfs, so it needs root.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import gpu_env
from benchmarks.rivals import GPU_ENV, TOOLS, Job, succeeded, versions
from tests.support.file_systems import refusing, remount, small_disk
from tests.support.index import LOGIN_PAGE, Index
from tests.support.site import flip_byte

COMPONENTS = "runtime,nvrtc,nvcc,curand"
CHOICES = ["--kind", "cu118", "--only", COMPONENTS]


def contents(job, name="first"):
    """The hashes of the installed libraries and headers, wherever the tool puts them."""
    paths = (path for path in job.target(name).resolve().rglob("*") if path.is_file())
    wanted = (path for path in paths if ".so" in path.name or path.suffix == ".h")
    return sorted(hashlib.sha256(path.read_bytes()).digest() for path in wanted)


class Trial:
    """Each public method is one fault, and returns what happened."""

    def __init__(self, job, index, whole, kills):
        self.job, self.index, self.whole, self.kills = job, index, whole, kills
        self.total = sum(wheel.size for wheel in job.plan.wheels)

    def _outcome(self, **options):
        if self.job.run(**options).code:
            return "fails"
        return "works" if contents(self.job) == self.whole else "exits 0, broken"

    def every_reply_cut_after_5_mb(self):
        self.index.cut_after = 5_000_000
        return self._outcome()

    def no_range_support(self):
        self.index.ranges = False
        return self._outcome()

    def busy_503_with_retry_after(self):
        seen = set()

        def busy(request):
            first = request.path not in seen
            seen.add(request.path)
            return first and request.reply(503, headers={"Retry-After": 1})

        self.index.intercept = busy
        return self._outcome()

    def one_wrong_byte(self):
        self.index.flip = 30_000_000
        run = self.job.run()
        self.index.flip = None
        if not run.code:
            return "accepts it"
        pinned = max(self.job.plan.wheels, key=lambda wheel: wheel.size).sha256
        return f"refuses, {'naming' if pinned in run.output else 'without'} the hashes"

    def a_login_page_for_a_file(self):
        headers = {"Content-Type": "text/html"}
        self.index.intercept = lambda r: ".whl" in r.path and r.reply(200, LOGIN_PAGE, headers)
        return "says so" if "login" in self.job.run().output else "names another cause"

    def killed_at_60_percent_of_the_download(self):
        self.index.stall_at = 0.6 * self.total
        with self.job.start() as process:
            while self.index.sent < self.index.stall_at:
                time.sleep(0.01)
            time.sleep(1)
            process.kill()
        first, self.index.stall_at = self.index.sent, None
        time.sleep(0.5)
        self.index.sent = 0
        outcome = self._outcome()
        return (
            f"{outcome}; fetches {max(first + self.index.sent - self.total, 0) / 1e6:.0f} MB again"
        )

    def killed_while_files_appear(self):
        """With a warm cache, kill a few milliseconds after the first trace of the target."""
        self.job.run("warm")
        half = broken = 0
        for number in range(self.kills):
            name = f"killed{number}"
            with self.job.start(name) as process:
                while process.poll() is None and not self._has_begun(name):
                    pass
                time.sleep(number * 0.0005)
                process.kill()
            half += contents(self.job, name) not in ([], self.whole)
            broken += bool(self.job.run(name).code) or contents(self.job, name) != self.whole
            shutil.rmtree(self.job.target(name).resolve())
        return f"half-written in {half} of {self.kills}; {broken} broken after a rerun"

    def _has_begun(self, name):
        if self.job.tool == "gpu-env":
            return any(self.job.folder.glob(f".{name}.gpu-env/tmp-*"))
        return (self.job.target(name) / "nvidia").exists()

    def eight_installs_at_once(self):
        running = [self.job.start(f"env{number}") for number in range(8)]
        for process in running:
            process.communicate()
        failed = sum(contents(self.job, f"env{number}") != self.whole for number in range(8))
        return f"{self.index.sent / self.total:.1f} downloads; {failed} failed"

    def disk_full(self):
        if os.geteuid():
            return "skipped: needs root"
        with small_disk(self.job.folder, "150m"):
            self.job.run()
            fetched = self.index.sent
            remount(self.job.folder, "size=2g")
            return f"noticed after {fetched / 1e6:.0f} MB; with room, a rerun {self._outcome()}"

    def a_byte_changes_on_disk(self):
        self.job.run()
        flip_byte(next(self.job.target().resolve().rglob("libcurand.so.10")))
        if self.job.tool != "gpu-env":
            return f"a rerun {self._outcome()}"
        verify = [*GPU_ENV, "verify", "--env", self.job.target(), "--index-url", self.index.url]
        quiet = {"env": {**os.environ, "GPU_ENV_HOME": self.job.folder / "cache"}}
        found = subprocess.run(verify, capture_output=True, **quiet).returncode == 1
        subprocess.run([*verify, "--repair"], capture_output=True, **quiet)
        mended = contents(self.job) == self.whole
        return "`verify` finds it, `--repair` mends it" if found and mended else "not mended"

    def umask_077(self):
        self.job.run(umask=0o077)
        paths = list(self.job.target().resolve().rglob("*"))
        closed = sum(not path.stat().st_mode & 0o004 for path in paths)
        return "locks others out" if closed or not paths else "readable by all"

    def flock_gives_enosys(self):
        return self._outcome(env=refusing(self.job.folder / "shim", flock="ENOSYS"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--wheelhouse", type=Path, default=Path("wheels"))
    options = parser.parse_args()
    subprocess.run([*GPU_ENV, "download", *CHOICES, "-d", options.wheelhouse], check=True)
    plan = gpu_env.resolve("cu118", only=COMPONENTS)

    def attempt(tool, action):
        with tempfile.TemporaryDirectory() as scratch, Index(options.wheelhouse) as index:
            job = Job(tool, plan, CHOICES, index.url, Path(scratch, "job"))
            return action(Trial(job, index, wholes.get(tool), options.kills))

    def clean_install(trial):
        succeeded(trial.job.run())
        return contents(trial.job)

    wholes = {}
    for tool in TOOLS:
        wholes[tool] = attempt(tool, clean_install)
    print(f"{versions()}\n\n| Fault | {' | '.join(TOOLS)} |\n|---|---|---|---|")
    for name, fault in vars(Trial).items():
        if not name.startswith("_"):
            cells = " | ".join(attempt(tool, fault) for tool in TOOLS)
            print(f"| {name.replace('_', ' ').capitalize()} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
