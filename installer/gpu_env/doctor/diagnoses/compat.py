"""Our own forward-compatibility drivers: where one is in use, and where one does not start."""

from collections.abc import Iterator

from gpu_env.doctor.diagnoses import starting
from gpu_env.doctor.diagnoses.evidence import Compat, Evidence
from gpu_env.model.finding import Finding
from gpu_env.model.program import Program
from gpu_env.model.steps import Steps
from gpu_env.model.versions import major, numbers
from gpu_env.vendors.nvidia.status_codes import FITTING_KIND


def in_use(evidence: Evidence, program: Program | None = None) -> Compat | None:
    """The one that answers in this shell, or through the program's link."""
    linked = program.linked if program else None
    working = (compat for compat in evidence.compats if compat.cuda)
    return next((compat for compat in working if compat.answers or compat.prefix == linked), None)


def supported_cuda(evidence: Evidence, program: Program | None = None) -> str | None:
    compat = in_use(evidence, program)
    return compat.cuda if compat else evidence.host.cuda


def start_with_one(evidence: Evidence, program: Program, cuda: str) -> Steps | None:
    """Use an installed one, where it would mend an old driver."""
    for compat in evidence.compats:
        if (
            compat.cuda
            and major(compat.cuda) == major(cuda)
            and numbers(compat.cuda) >= numbers(cuda)
        ):
            return starting.start(evidence, program, compat.name)
    return None


def does_not_start(evidence: Evidence) -> Iterator[Finding]:
    for compat in evidence.compats:
        if compat.failure and not compat.answers:  # Where it answers, that is `driver-mismatch`.
            yield Finding("compat", "warn", compat.failure, FITTING_KIND)


DIAGNOSES = (does_not_start,)
