"""gpu-env, uv and pip, each set to install the same wheels from one index into a folder."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from gpu_env.model.plan import Plan

TOOLS = ("gpu-env", "uv", "pip")
UV = Path(sys.executable).with_name("uv")
GPU_ENV = [sys.executable, "-P", "-m", "gpu_env"]


@dataclass(frozen=True)
class Run:
    code: int
    seconds: float
    cpu_seconds: float
    memory_mb: float
    output: str


@dataclass(frozen=True)
class Job:
    """One tool, with its cache or store and its installs all under `folder`."""

    tool: str
    plan: Plan
    choices: list[str]
    source: str | Path
    """An index's address, or a folder of wheels."""
    folder: Path

    def target(self, name="first"):
        return self.folder / name

    def start(self, name="first", env=None, **options):
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.tool == "gpu-env":
            command = [*GPU_ENV, "install", *self.choices, "--no-smoke"]
            command += ["--name", name, "--prefix", self.target(name)]
        else:
            requirements = self.folder / "requirements.txt"
            pins = (f"{w.name}=={w.version} --hash=sha256:{w.sha256}\n" for w in self.plan.wheels)
            if not requirements.exists():
                requirements.write_text("".join(pins))
            if self.tool == "uv":
                command = [UV, "pip", "install", "--python", sys.executable]
            else:
                command = [sys.executable, "-m", "pip", "install", "--no-compile", "--upgrade"]
            command += ["--no-deps", "--require-hashes", "-r", requirements]
            command += ["--target", self.target(name)]
        if isinstance(self.source, str):
            command += ["--index-url", self.source]
        elif self.tool == "gpu-env":
            command += ["--offline", "--wheelhouse", self.source]
        else:
            command += ["--no-index", "--find-links", self.source]
        (self.folder / "tmp").mkdir(exist_ok=True)
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
        variables |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1"}
        variables |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "TMPDIR": str(self.folder / "tmp")}
        for variable in ("GPU_ENV_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR"):
            variables[variable] = str(self.folder / "cache")
        return subprocess.Popen(
            command,
            env=variables | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def run(self, name="first", env=None, **options):
        began = time.perf_counter()
        with self.start(name, env, **options) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
        return Run(process.returncode, seconds, cpu, usage.ru_maxrss * 1024 / 1e6, output)


def succeeded(run):
    if run.code:
        raise SystemExit(run.output)
    return run


def versions():
    commands = ([*GPU_ENV], [UV], [sys.executable, "-m", "pip"])
    lines = (subprocess.check_output([*command, "--version"], text=True) for command in commands)
    return ", ".join(" ".join(line.split()[:2]) for line in lines)
