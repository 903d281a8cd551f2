"""Whose fault is being cured, and where: what chooses the wording of a fix."""

import os
from collections.abc import Iterator
from dataclasses import replace

from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.logs import Message
from gpu_env.doctor.messages.signs import signs
from gpu_env.model.package_change import Interpreter
from gpu_env.model.program import Program
from gpu_env.model.systems import SYSTEM, WINDOWS
from gpu_env.model.versions import major
from gpu_env.programs.packages.table import package_named, packages
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.toolkits import OLDEST_MAJOR


def program_of(evidence: Evidence) -> Program:
    return next(iter(evidence.programs), Program("", "log"))


def packages_of(evidence: Evidence, message: Message | None = None) -> list[str]:
    """Rows of the package table: the one that printed it, those in the traceback, the venv's."""
    names = [message.meaning.package] if message and message.meaning.package else []
    for module in evidence.origin.modules:
        row = package_named(module.replace("_", "-"))
        names += [row.name] if row else [n for n, r in packages().items() if module in r.modules]
    shown = [tag for tag in evidence.origin.signs if tag in packages()]
    is_r = "r-torch" in shown  # It prints libtorch's words.
    names = [name for name in (*names, *shown) if not (is_r and name == "torch")]
    if not names:
        names = [
            framework.name for program in evidence.programs for framework in program.frameworks
        ]
    return list(dict.fromkeys(names))


def tags(evidence: Evidence, message: Message | None = None) -> set[str]:
    """A framework counts only where it is the innermost in the traceback."""
    found = {tag for tag in evidence.origin.signs if tag not in packages()}
    found |= {*packages_of(evidence, message)[:1], *_of_the_machine(evidence)}
    commands = {os.path.basename(program.command or "") for program in evidence.programs}
    found |= {sign.tag for sign in signs() if sign.tag and commands.intersection(sign.commands)}
    asked = [link.name for program in evidence.programs for _, link in program.links()]
    if asked and all("opencl" in name.lower() for name in asked):
        found.add("opencl")
    python = interpreter(evidence)
    found |= {"conda"} if python.conda else set()
    if python.on_windows:
        found.add("windows")
    if "windows" in found and SYSTEM != WINDOWS:
        found.add("elsewhere")
    return found - {"wsl", "wsl1", "container", "slurm"} if "windows" in found else found


def _of_the_machine(evidence: Evidence) -> Iterator[str]:
    host, machine = evidence.host, evidence.machine
    amd = [name for name in host.other_gpus if "AMD" in name]
    has_nvidia = host.gpus or machine.has_nvidia_card
    holds = {
        "wsl": machine.is_wsl or "/usr/lib/wsl/" in (evidence.driver.library or ""),
        # WSL 1 has no Linux kernel, and reports one whose name ends so.
        "wsl1": machine.kernel.endswith("-Microsoft"),
        "jetson": machine.is_jetson,
        "container": machine.in_container,
        "slurm": "SLURM_JOB_ID" in evidence.environ,
        "nvidia": has_nvidia,
        "amd": (amd or host.amd_archs) and not has_nvidia,
        "several-amd": len(amd) > 1 or len(host.amd_archs) > 1,
        "intel": any("Intel" in name for name in host.other_gpus) and not (amd or has_nvidia),
    }
    return (tag for tag, is_so in holds.items() if is_so)


def interpreter(evidence: Evidence, program: Program | None = None) -> Interpreter:
    """That of the venv at fault, or else the one that the log names."""
    named = evidence.origin.interpreter
    for candidate in [program] if program and program.site_dirs else evidence.programs:
        if candidate.site_dirs:
            is_conda = candidate.environment in (
                evidence.environ.get("CONDA_PREFIX"),
                named and named.conda,
            )
            return replace(
                Interpreter.of(candidate), conda=candidate.environment if is_conda else None
            )
    return named or Interpreter(on_windows=SYSTEM == WINDOWS or evidence.origin.shows("windows"))


def shell(evidence: Evidence) -> str | None:
    """That of a log from Windows, where it is read on Linux."""
    if "elsewhere" not in tags(evidence):
        return None
    return "powershell" if evidence.origin.shows("powershell") else "cmd"


def built_for(evidence: Evidence, message: Message | None = None) -> str | None:
    """The CUDA of the program: a release, or only a major."""
    stated = [message.need if message else None, evidence.origin.facts.get("cuda")]
    stated += [framework.cuda for program in evidence.programs for framework in program.frameworks]
    named = filter(None, map(sonames.parse, evidence.log.named if evidence.log else ()))
    stated += [str(library.cuda_majors[0]) for library in named if len(library.cuda_majors) == 1]
    known = (cuda for cuda in stated if cuda and major(cuda) >= OLDEST_MAJOR)
    return next((".".join(cuda.split(".")[:2]) for cuda in known), None)
