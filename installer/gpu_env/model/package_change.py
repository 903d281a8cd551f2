"""A change to the packages of one Python, before it is known which releases will do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gpu_env.model.host import Host
from gpu_env.model.prefix_paths import is_path
from gpu_env.model.program import Distribution, Program
from gpu_env.model.steps import Steps
from gpu_env.model.systems import SYSTEM, WINDOWS

Aim = Literal["swap", "add", "restore", "build", "conda"]


@dataclass(frozen=True)
class Interpreter:
    """A Python on this machine, or one that only a log names."""

    command: tuple[str, ...] = ("python",)
    minor: int | None = None
    conda: str | None = None
    """The conda environment that it lies in."""
    on_windows: bool = SYSTEM == WINDOWS
    installed: Mapping[str, Distribution] | None = None
    """None where its packages cannot be seen."""
    torch_cuda: str | None = None

    @classmethod
    def of(cls, program: Program) -> "Interpreter":
        every = [
            *(framework.distribution for framework in program.frameworks),
            *program.distributions,
        ]
        installed = {distribution.name: distribution for distribution in every}
        python = program.interpreter or (
            f"{program.environment}/bin/python" if program.environment else "python"
        )
        cuda = next(
            (framework.cuda for framework in program.frameworks if framework.name == "torch"), None
        )
        return cls((python,), program.python, installed=installed, torch_cuda=cuda)

    @property
    def has_pip(self) -> bool:
        """uv's venvs have none."""
        return self.installed is None or "pip" in self.installed or not is_path(self.command[0])


@dataclass(frozen=True)
class PackageChange:
    aim: Aim
    """swap: each of `wanted` is a row of the package table, and gets a build that fits the hosts.
    add: they are requirements, to be met beside the frameworks that are installed.
    restore: they are releases that the environment has or asks for, and are installed afresh.
    build: they are compiled from their sources.
    conda: they are conda's specs."""
    wanted: tuple[str, ...]
    interpreter: Interpreter = Interpreter()
    gone: tuple[str, ...] = ()
    """What is uninstalled first."""
    options: tuple[str, ...] = ()
    """Those that pip and uv share."""


Planner = Callable[[PackageChange, Sequence[Host]], Steps]
