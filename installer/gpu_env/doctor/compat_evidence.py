"""Which environments' forward-compatibility drivers this node takes."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gpu_env.compat import COMPAT
from gpu_env.compat.choice import (
    USED,
    compat_prefix_of,
    has_compat,
    try_drivers,
    without_compat,
)
from gpu_env.compat.rules import cuda_of
from gpu_env.doctor.diagnoses.evidence import Compat
from gpu_env.model.driver import DriverProbe
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.program import Program
from gpu_env.prefix.locate import locate
from gpu_env.prefix.record import load


def gather(
    installed: Mapping[str, str], programs: Iterable[Program], driver: DriverProbe
) -> Iterator[Compat]:
    """Nothing is remembered, since `doctor` changes nothing."""
    if driver.timed_out:
        return
    answering = compat_prefix_of(os.path.dirname(driver.library or ""))
    in_use = [answering, *(program.linked for program in programs)]
    with suppress(GpuEnvError):
        in_use.append(locate(None))
    names = {prefix: name for name, prefix in installed.items()}
    for prefix in filter(has_compat, dict.fromkeys([*filter(None, in_use), *names])):
        with suppress(GpuEnvError, OSError):
            plan = load(Path(prefix)).plan
            choice = try_drivers(prefix, without_compat(os.environ))
            wheel = plan.wheel(COMPAT)
            yield Compat(
                names.get(prefix, prefix),
                prefix,
                cuda=cuda_of(wheel) if wheel and choice.state == USED else None,
                failure=choice.warning if prefix in in_use else None,
                answers=prefix == answering,
            )
