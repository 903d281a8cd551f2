"""Faults of gpu-env's own environments."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.finding import Finding, Status
from gpu_env.model.plan import Plan
from gpu_env.model.program import Program
from gpu_env.model.steps import ours
from gpu_env.prefix.cut_files import power_cut_damage
from gpu_env.prefix.locate import locate, usable
from gpu_env.prefix.record import load
from gpu_env.system.native import places
from gpu_env.system.prefixes import is_environment


def damaged_environments(installed: Mapping[str, str]) -> Iterator[Finding]:
    """Damage fails the environment that commands would use, and is a warning for the others."""
    in_use = []
    with suppress(InputError):
        in_use.append(locate(None))
    for prefix in dict.fromkeys([*in_use, *installed.values()]):
        try:
            usable(prefix)
        except GpuEnvError as damage:
            status: Status = "fail" if prefix in in_use else "warn"
            yield Finding("file-cut", status, f"{damage.message}: {damage.cause}", damage.steps)
        except OSError:
            continue


def plans_of(installed: Mapping[str, str]) -> Iterator[tuple[str, Plan]]:
    """Of those that a job could start in."""
    for name, prefix in installed.items():
        with suppress(GpuEnvError, OSError):
            if not power_cut_damage(places.contents(prefix)):
                yield name, load(Path(prefix)).plan


def lost_links(programs: Iterable[Program]) -> Iterator[Finding]:
    for program in programs:
        if program.linked and program.environment and not is_environment(program.linked):
            summary = f"{program.environment} is linked to {program.linked}, which is gone"
            fix = ours("unlink", program.environment)
            yield Finding("link-lost", "warn", summary, fix)
