"""Run one framework's probe in a child, and judge what it says."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpu_env.checks.compare import WrongResult, expect_close
from gpu_env.checks.frameworks import probes
from gpu_env.checks.frameworks.onnx_model import step_model
from gpu_env.checks.matrices import ORDER, judge_determinants, needs_row_swaps, sample
from gpu_env.host.driver import TIMEOUT_VARIABLE, driver_timeout
from gpu_env.model.dialects import typed
from gpu_env.model.finding import Finding
from gpu_env.model.program import Framework
from gpu_env.model.steps import Remedy, Say, lead, ours
from gpu_env.model.systems import has
from gpu_env.model.versions import major
from gpu_env.model.wording import listed
from gpu_env.programs.packages.r_torch import R_TORCH
from gpu_env.programs.packages.table import packages
from gpu_env.system.commands import run_program
from gpu_env.vendors.nvidia import sonames

PROBED = [name for name in packages() if name == R_TORCH or hasattr(probes, name)]

_PATIENCE = 18
_RATE = 0.5
_TOLERANCE = 5e-3  # Several frameworks multiply in TF32 by default.
_FRUGAL = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
_TELLING = re.compile(r"(?i).*(error|cannot|could not|fail|falling back|not available).*")
_LONGEST = 300
# Before any import, since a json.py or a torch.py there is not ours to run. -P needs Python 3.11.
_LEAVE_WORKING_FOLDER = "import sys; sys.path[:] = filter(None, sys.path)\n"


@dataclass(frozen=True)
class Interpreter:
    path: str
    environ: Mapping[str, str]
    has_gpu: bool


def check_framework(framework: Framework, interpreter: Interpreter) -> Finding:
    id, title = framework.name, str(framework.distribution)
    watched, rest = (("--run", "--"), " …") if has("doctor --run") else ((), "")
    doctor = typed("gpu-env", "doctor", *watched, interpreter.path)
    fix: Remedy = f"`{doctor}{rest}` names the cause"
    if framework.on_gpu is False:
        fix = (*ours("advise", id), Say("install the build for the GPU that it names"))
    elif framework.on_gpu and not interpreter.has_gpu:
        reason = "no NVIDIA GPU is visible here"
        return Finding(id, "skip", f"{title} did not run: {reason}", shared_reason=reason)
    reply, said = _ask(id, interpreter)
    if "error" in reply:
        summary = f"{title} failed: {' '.join(str(reply['error']).split())[:_LONGEST]}"
        if framework.on_gpu is None:
            fix = "no libtorch was found for it: download one with install_torch() in R"
        return Finding(id, "fail", summary, fix)
    try:
        computed = _judge(reply)
    except WrongResult as error:
        return Finding(id, "fail", f"with {title}, {error}", fix)
    if not reply.get("gpu"):
        summary = f"{title} fell back to the CPU{said and ': '}{said}"
        if framework.on_gpu is False:
            summary = f"{title} is a build for the CPU alone"
        return Finding(id, "fail", summary, fix, device="CPU", device_type="cpu")
    origins, first = _origins(reply["mapped"])
    if not computed:
        return Finding(id, "skip", f"{title} sees a GPU, but computes only with a model")
    summary = f"{title} on {reply['gpu']}: {computed}{origins}"
    if foreign := _of_another_major(reply["mapped"], framework.cuda):
        summary = f"{summary}; but {foreign} is not of CUDA {framework.cuda}, which it is built for"
        fix = lead("start it with `gpu-env exec`, or", ours("sync"))
        return Finding(id, "warn", summary, fix, foreign, reply["gpu"], "gpu")
    return Finding(id, "pass", summary, None, first, reply["gpu"], "gpu")


def _problem() -> dict[str, Any]:
    arrays = {"x": sample(32, 8, seed=2), "y": sample(32, 4, seed=3), "w": sample(8, 4, seed=4)}
    arrays["matrices"] = np.stack([np.eye(ORDER), needs_row_swaps()])
    return {key: array.tolist() for key, array in arrays.items()} | {"rate": _RATE}


def _ask(id: str, interpreter: Interpreter) -> tuple[dict[str, Any], str]:
    """Its reply, and the first complaint that it printed."""
    source, seconds = Path(probes.__file__), _PATIENCE * driver_timeout()
    code = _LEAVE_WORKING_FOLDER + source.read_text(encoding="utf-8")
    script = [str(source.with_name("probe.R"))] if id == R_TORCH else ["-c", code]
    problem = json.dumps(_problem() | {"onnx": step_model().hex()})
    command = [interpreter.path, *script, id, problem]
    done = run_program(command, seconds, env={**_FRUGAL, **interpreter.environ})
    lines = [line[-_LONGEST:].strip() for line in done.err.splitlines()]
    said = next(filter(_TELLING.match, lines), "")
    if probes.MARK in done.out:
        return json.loads(done.out.rpartition(probes.MARK)[2].partition("\n")[0]), said
    if done.code is None:
        return {"error": f"it gave no answer in {seconds:g} s (see {TIMEOUT_VARIABLE})"}, said
    return {"error": f"it ended with status {done.code}: {said or ''.join(lines[-1:])}"}, said


def _judge(reply: Mapping[str, Any]) -> str:
    parts, problem = [], _problem()
    if determinants := reply.get("determinants"):
        answers = iter(determinants)
        parts.append(judge_determinants(lambda _: float(next(answers))))
    if reply.get("weights"):
        x, y, w = (np.array(problem[key]) for key in "xyw")
        expected = -_RATE * 2 / y.size * x.T @ (x @ w - y)
        change = np.array(reply["weights"]) - w
        error = expect_close("the change of the weights", change, expected, _TOLERANCE)
        parts.append(f"a training step matches NumPy within {error:.0e}")
    return "; ".join(parts)


def _of_another_major(mapped: list[str], cuda: str | None) -> str | None:
    majors = ((path, found.cuda_majors) for path in mapped if (found := sonames.parse(path)))
    return next((path for path, own in majors if cuda and own and major(cuda) not in own), None)


def _origins(mapped: list[str]) -> tuple[str, str | None]:
    """Which folder each of NVIDIA's libraries came from, and the first of them."""
    folders: dict[str, dict[str, None]] = defaultdict(dict)
    libraries = [(path, found) for path in mapped if (found := sonames.parse(path))]
    for path, library in libraries:
        folders[os.path.dirname(path)][library.component] = None
    parts = (f"; {listed(names)} from {folder}" for folder, names in folders.items())
    return "".join(parts), libraries[0][0] if libraries else None
