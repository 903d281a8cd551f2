"""The situation of a command: which programs it stands for, and what could not be seen."""

import os
from dataclasses import dataclass, replace

from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.program import Program
from gpu_env.model.request import Choice, Target
from gpu_env.operations.programs.workload import Workload
from gpu_env.programs.commands import signs
from gpu_env.programs.commands.in_view import venvs_in_view
from gpu_env.programs.commands.sight import Sight

_NAME_IT = "name the real program with --for-binary"


@dataclass(frozen=True)
class Command:
    workload: Workload
    title: str
    """The path to name an environment after."""
    uses_opencl: bool = False
    unseen: str | None = None
    """Why the situation may not hold all that runs."""
    guess: str | None = None
    """The venv that was read instead."""
    is_withheld: bool = False
    """Whether only a dry run keeps it unseen."""

    @property
    def is_unknown(self) -> bool:
        """Whether it may need CUDA, and nothing tells which."""
        return bool(self.unseen) and not (self.uses_opencl or _shows_cuda(self.workload))

    def notice(self, environment: str | None) -> str:
        if self.is_withheld:
            instead = ""
        elif self.guess:
            instead = f", so going by {self.guess}"
        else:
            instead = f", so using {environment}" if environment else ", so adding nothing"
        return f"{self.unseen}{instead}; {_NAME_IT}"


def read_command(sight: Sight, choice: Choice, target: Target) -> Command:
    workload = Workload.of(sight.paths, choice, target)
    sight.watched += _files_of(workload)
    sight.is_lasting &= not any(map(signs.awaits_a_library, workload.programs))
    command = Command(workload, sight.title, _uses_opencl(sight, workload))
    if choice.binaries:
        return replace(command, title=str(choice.binaries[0])) if sight.opaque else command
    if not sight.opaque:
        return replace(command, unseen=sight.unseen, is_withheld=sight.is_withheld)
    if command.uses_opencl or _shows_cuda(workload):
        return command
    may_be_task = sight.managed is not None  # As in `pdm run test`.
    if sight.paths and not (may_be_task or signs.may_run_others(workload.programs[0])):
        return command

    name = os.path.basename(sight.script or sight.opaque)
    command = replace(command, unseen=f"cannot see what {name} runs")
    if sight.managed is None:
        candidates = [[venv] for venv in venvs_in_view(sight)]
    else:
        candidates = [sight.managed] if sight.managed else []
    for folders in candidates:
        if guessed := _guess(sight, folders, choice, target):
            return replace(guessed, unseen=command.unseen)
    return command


def _guess(sight: Sight, folders: list[str], choice: Choice, target: Target) -> Command | None:
    """None where these packages tell nothing. A guess also yields to the user's options."""
    try:
        workload = Workload.of(folders, choice, target)
        if choice.kind != Choice.kind and not workload.lacks_nothing:
            workload.smallest_plan()
    except (InputError, NoFitError):
        if choice.kind == Choice.kind and not (choice.cuda or choice.cudnn):
            raise
        sight.is_lasting = False
        return None
    sight.watched += _files_of(workload)
    uses_opencl = any(map(signs.uses_opencl, workload.programs))
    if uses_opencl or _shows_cuda(workload):
        return Command(workload, folders[0], uses_opencl, guess=folders[0])
    return None


def _shows_cuda(workload: Workload) -> bool:
    return bool(workload.lacking.components) or any(map(signs.shows_cuda, workload.programs))


def _uses_opencl(sight: Sight, workload: Workload) -> bool:
    if any(map(signs.uses_opencl, workload.programs)):
        return True
    if not any(map(signs.shares_pyopencl, workload.programs)):
        return False
    code = sight.read_operand() or ""
    if not os.path.isfile(script := sight.absolute(code)):
        return "pyopencl" in code
    sight.watched.append(script)
    return signs.holds_text(script, "pyopencl")


def _files_of(workload: Workload) -> list[str]:
    return [path for program in workload.programs for path in _files_of_program(program)]


def _files_of_program(program: Program) -> list[str]:
    """Not the folders that hold them, since a program may write its results there."""
    files = [program.path, *program.site_dirs]
    for load in program.loads:
        files.append(load.root)
        for link in load.links:
            if link.found and link.rule not in ("cache", "default"):
                files.append(link.found.path)
    for framework in program.frameworks:
        if folder := framework.distribution.folder:
            files += [folder, f"{folder}/METADATA"]
    return files
