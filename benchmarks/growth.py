"""CPU time at n and 10n of each input: `python -m benchmarks.growth [PATTERN]`.

Each figure is a whole process, so that for n = 1 shows what its start costs.
"""

import io
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

from gpu_env.cli.main import run_command_line
from tests.support.cli import PROGRAM
from tests.support.large_venvs import CUDART, SHAPES, large_venv
from tests.support.programs import library
from tests.support.wheels import build_wheel


def venv(shape, folder, count):
    return ["doctor", large_venv(folder, shape, count)]


def wheel(folder, count):
    extension = library(folder / "ext.so", needs=[CUDART], rpath="$ORIGIN/../a.libs")
    with zipfile.ZipFile(path := folder / "a-1-py3-none-any.whl", "w") as archive:
        for number in range(count):
            archive.write(extension, f"a/ext{number}.so")
    return ["doctor", path]


def lines(command, line, folder, count):
    rows = (line.format(n=n, high=n // 100 + 1, low=n % 100 + 10) for n in range(count))
    (folder / "input").write_text("".join(rows))
    return [*command.split(), folder / "input"]


def fleet_report(folder, count):
    gpus = [{"name": "Tesla T4", "arch": "7.5"}]
    nodes = [
        {"name": f"n{n}", "host": {"driver": f"535.{n // 100}.{n % 100:02}", "gpus": gpus}}
        for n in range(count)
    ]
    (folder / "input").write_text(json.dumps({"format": 1, "nodes": nodes}))
    return ["resolve", "--for", folder / "input"]


def installing(folder, files):
    members = {f"nvidia/cuda_runtime/include/h{n}.h": b"%d" % n for n in range(files)}
    members[f"nvidia/cuda_runtime/lib/{CUDART}"] = library(folder / CUDART).read_bytes()
    build_wheel(wheels := folder / "wheels", "nvidia-cuda-runtime-cu12", "12.1.105", members)
    quietly("manifest", "--kind", "site", "--cuda", "12.1", "-o", folder / "site.toml", wheels)
    options = ["--manifest", folder / "site.toml", "--kind", "site", "--wheelhouse", wheels]
    return ["install", *options, "--force", "--offline", "--no-smoke"]


def installed_files(command, folder, count):
    quietly(*installing(folder, count))
    return [command]


def environments(command, folder, count):
    install = installing(folder, 1)
    for number in range(count):
        quietly(*install, "--name", f"e{number}")
    return [command]


def quietly(*arguments):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        assert not run_command_line(list(map(str, arguments))), errors.getvalue()


log, hosts = partial(lines, "doctor --log"), partial(lines, "resolve --for")
CASES = {
    **{f"venv, {shape}": (partial(venv, shape), 300) for shape in SHAPES},
    "wheel, extensions": (wheel, 300),
    "log, plug-ins": (partial(log, "libp{n}.so: cannot open shared object file\n"), 20_000),
    "log, GPU libraries": (partial(log, "libcublas.so.{n} => not found\n"), 3_000),
    "log, one line": (partial(log, "failed to open /a/lib/lib => not found "), 30_000),
    "hosts, alike": (partial(hosts, "n{n}: Tesla T4, 535.104.05\n"), 3_000),
    "hosts, all different": (partial(hosts, "n{n}: Tesla T4, 535.{high}.{low}\n"), 300),
    "hosts, GPUs of one": (partial(hosts, "NVIDIA X{n}, 535.104.05, 7.5\n"), 3_000),
    "hosts, fleet report": (fleet_report, 300),
    "files, install": (installing, 500),
    "files, verify": (partial(installed_files, "verify"), 500),
    **{
        f"environments, {command}": (partial(environments, command), 10)
        for command in ("list", "gc")
    },
}


def seconds(make, count):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GPU_ENV_HOME"] = f"{folder}/home"
        command = [*PROGRAM, *make(Path(folder), count)]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(command, capture_output=True, text=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if "error:" in done.stderr:
        sys.exit(done.stderr[:1000])
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(wanted=""):
    for name, (make, count) in CASES.items():
        if re.search(wanted, name):
            seconds(make, 1)  # Python compiles what it imports for the first time.
            times = [f"{seconds(make, n):.2f} s for {n:,}" for n in (1, count, 10 * count)]
            print(f"{name}: {', '.join(times)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
