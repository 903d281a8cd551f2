"""What a CUDA child is asked, what it replies, and how a check's end becomes a reply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.checks.cuda.api.binding import CallError
from gpu_env.checks.cuda.libraries import PrefixLibraries, stem_of
from gpu_env.model.finding import Finding
from gpu_env.model.steps import Remedy, lead, otherwise, ours
from gpu_env.model.wording import listed
from gpu_env.vendors.nvidia.status_codes import CAUSES, NO_BINARY_FOR_GPU

MEND = (*ours("verify", "--repair"), *lead("if that finds nothing,", ours("doctor")))


@dataclass(frozen=True)
class Batch:
    libraries: PrefixLibraries
    jobs: Sequence[str]
    gpu: int | None = None
    """With None, the GPUs are only listed."""
    data: Path | None = None


@dataclass(frozen=True)
class DriverMissing:
    error: str


@dataclass(frozen=True)
class DriverRefused:
    status: int
    library: str | None = None
    prohibited: bool = False
    """Whether the GPU's compute mode admits no process at all."""


@dataclass(frozen=True)
class GpusListed:
    names: list[str]


@dataclass(frozen=True)
class ContextOpened:
    """Whatever happens next is not the driver's doing."""


@dataclass(frozen=True)
class JobDone:
    job: str
    finding: Finding
    wrong_numbers: bool = False

    @property
    def is_final(self) -> bool:
        """Another failure may be a neighbour's doing, and is tried again alone.

        A GPU that is wrong only now and then must not get that second chance.
        """
        return self.wrong_numbers or self.finding.status == "pass"


Reply = DriverMissing | DriverRefused | GpusListed | ContextOpened | JobDone


class HostFault(Exception):
    """A check failed for a reason that no repair of the prefix would mend."""

    def __init__(self, summary: str, fix: Remedy) -> None:
        super().__init__(summary)
        self.fix = fix


def attempt(
    id: str, libraries: PrefixLibraries, stem: str | None, work: Callable[[], str]
) -> Finding:
    """Run a check, then confirm that only the prefix's libraries took part."""
    try:
        finding = Finding(id, "pass", work())
    except CallError as error:
        finding = _failed_call(id, error)
    except HostFault as fault:
        finding = Finding(id, "fail", str(fault), fault.fix)
    except (OSError, AttributeError) as error:  # From the loader: a file or a symbol is missing.
        finding = Finding(id, "fail", str(error), MEND)

    outside = libraries.from_elsewhere()
    if rivals := [path for path in outside if stem_of(path) in libraries.stems]:
        finding = Finding(
            id,
            "fail",
            f"{listed(rivals)} answered from outside the prefix (library-shadowed)",
            otherwise("take it out of LD_PRELOAD if it is there", MEND),
        )
    elif outside:
        note = f"{listed(outside)} was loaded too, since the prefix has no such library"
        finding = replace(finding, summary=f"{finding.summary}; {note}", is_notable=True)
    return replace(finding, library=libraries.answered(stem))


def _failed_call(id: str, error: CallError) -> Finding:
    cause = CAUSES.get(error.status) if error.api.component == "driver" else None
    if error.status in error.api.wrong_arch:
        cause = CAUSES[NO_BINARY_FOR_GPU]
    if cause and cause.id != "gpu-busy":
        return Finding(id, "fail", f"{error}: {cause.cause} ({cause.id})", cause.fix)
    return Finding(id, "fail", str(error), MEND)
