"""Time a full cu118 install beside uv and pip, on the same wheels from one loopback index.

    python -m benchmarks.install [--runs 5] [--cases cold slow wheelhouse memory]

The wheels are downloaded into `wheels/` first. It needs 12 GB of disk in TMPDIR. Start it with
`taskset` to choose its cores.
"""

import argparse
import base64
import hashlib
import os
import shutil
import subprocess
import tempfile
import threading
import zipfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import gpu_env
from benchmarks.rivals import GPU_ENV, TOOLS, Job, succeeded, versions
from tests.support.index import Index
from tests.support.wheels import noise

CHOICES = ["--kind", "cu118"]
SLOW_RATE = 20_000_000


@contextmanager
def peak_disk(folder):
    """Yields a list whose only item ends as the most bytes that the file system gained."""
    before, peak, done = shutil.disk_usage(folder).used, [0], threading.Event()

    def watch():
        while not done.wait(0.05):
            peak[0] = max(peak[0], shutil.disk_usage(folder).used - before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def settle(wheels, scratch):
    """Give every run the same start, whichever tool ran before it.

    The server's wheels and the tools' own files are in the page cache, nothing waits to be
    written, and free memory has been touched: a virtual machine pays for that the first time.
    """
    versions()
    with open(scratch / "filler", "wb") as filler:
        for wheel in [*wheels.glob("*.whl")] * 2:
            with wheel.open("rb") as file:
                shutil.copyfileobj(file, filler, 1 << 20)
    (scratch / "filler").unlink()
    os.sync()


def race(index, scratch, tools, runs, title, *, local=False):
    """The tools take turns, and we and uv swap places each round, so that drift hits both."""
    plan = gpu_env.resolve("cu118")
    cold, warm, disk = defaultdict(list), defaultdict(list), defaultdict(list)
    for round in range(runs):
        for tool in [tools[1], tools[0], *tools[2:]] if round % 2 else tools:
            job = Job(tool, plan, CHOICES, index.folder if local else index.url, scratch / tool)
            settle(index.folder, scratch)
            with peak_disk(scratch) as peak:
                cold[tool].append(succeeded(job.run()))
            disk[tool].append(peak[0])
            if tool != "pip" and not index.rate:
                warm[tool].append(succeeded(job.run("second")))
            shutil.rmtree(job.folder)

    print(f"\n{title}: median of {runs} (each run)")
    rival = median(run.seconds for run in cold["uv"])
    for tool in tools:
        seconds = [run.seconds for run in cold[tool]]
        print(
            f"  {tool:8}{median(seconds):6.2f} s ({', '.join(f'{s:.1f}' for s in seconds)}), "
            f"{median(seconds) / rival:.2f} of uv; "
            f"CPU {median(run.cpu_seconds for run in cold[tool]):.1f} s; "
            f"memory at most {max(run.memory_mb for run in cold[tool]):.0f} MB; "
            f"disk at most {max(disk[tool]) / 1e9:.2f} GB"
        )
    for tool, results in warm.items():
        print(f"  {tool:8}{median(run.seconds for run in results):6.2f} s for a second, warm")


def memory(scratch):
    """One wheel of one file, at two sizes."""
    print("\nMemory by wheel size")
    for megabytes in (300, 3000):
        folder = scratch / "memory"
        write_bulky_wheel(folder / "wheels", megabytes)
        manifest = folder / "bulky.toml"
        describe = ["manifest", "--kind", "bulky", "--cuda", "11.8", "-o", manifest]
        subprocess.run([*GPU_ENV, *describe, folder / "wheels"], check=True, capture_output=True)
        with Index(folder / "wheels") as index:
            choices = ["--manifest", manifest, "--kind", "bulky"]
            run = succeeded(Job("gpu-env", None, choices, index.url, folder / "job").run())
        print(f"  {megabytes:5} MB wheel: {run.memory_mb:.0f} MB")
        shutil.rmtree(folder)


def write_bulky_wheel(folder, megabytes):
    """Written in pieces: a child's peak memory starts from what its parent held."""
    folder.mkdir(parents=True)
    block, digest, name = noise(1_000_000), hashlib.sha256(), "nvidia/bulky/lib/data"
    path = folder / "bulky-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        with archive.open(name, "w", force_zip64=True) as member:
            for _ in range(megabytes):
                member.write(block)
                digest.update(block)
        encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
        archive.writestr("bulky-1.dist-info/RECORD", f"{name},sha256={encoded},{megabytes}000000\n")
        archive.writestr("bulky-1.dist-info/METADATA", "Name: bulky\nVersion: 1\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cases", nargs="+", default=["cold", "wheelhouse", "slow", "memory"])
    parser.add_argument("--no-pip", action="store_true")
    parser.add_argument("--wheelhouse", type=Path, default=Path("wheels"))
    parser.add_argument("--driver", help="describe the target, so that no GPU is asked")
    options = parser.parse_args()
    if options.driver:
        CHOICES.extend(["--driver", options.driver])
    subprocess.run([*GPU_ENV, "download", *CHOICES, "-d", options.wheelhouse], check=True)
    print(f"{versions()}; {len(os.sched_getaffinity(0))} cores")

    with tempfile.TemporaryDirectory() as scratch, Index(options.wheelhouse) as index:
        if "cold" in options.cases:
            tools = TOOLS[:2] if options.no_pip else TOOLS
            race(index, Path(scratch), tools, options.runs, "Cold, fast link")
        if "wheelhouse" in options.cases:
            race(index, Path(scratch), TOOLS[:2], options.runs, "Cold, wheelhouse", local=True)
        if "slow" in options.cases:
            index.rate = SLOW_RATE
            race(index, Path(scratch), TOOLS[:2], options.runs, "Cold, 20 MB/s a connection")
        if "memory" in options.cases:
            memory(Path(scratch))


if __name__ == "__main__":
    main()
