"""The one result type of smoke, verify and doctor."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast, get_args

from gpu_env.model.dialects import render
from gpu_env.model.steps import Remedy, Steps, steps_of
from gpu_env.model.steps_json import read_steps, step_to_json
from gpu_env.model.table import Table, one_of

Status = Literal["pass", "warn", "fail", "skip"]
GRAVITY: tuple[Status, ...] = ("fail", "warn", "pass", "skip")
DeviceType = Literal["gpu", "cpu"]
SIGNAL = "signal"


class _Text(str):
    """A fix as text, which keeps its steps through `dataclasses.replace`."""

    steps: Steps


class _Fix:
    """A field that takes steps, and reads as their text."""

    def __set__(self, finding: "Finding", remedy: Remedy) -> None:
        vars(finding)["_steps"] = remedy.steps if isinstance(remedy, _Text) else steps_of(remedy)

    def __get__(self, finding: "Finding | None", _: type) -> str | None:
        if not (finding and finding.steps):
            return None
        text = _Text(render(finding.steps, finding.shell))
        text.steps = finding.steps
        return text


@dataclass(frozen=True)
class Finding:
    id: str
    status: Status
    summary: str
    fix: _Fix = _Fix()
    library: str | None = None
    """The path that really answered, where the check names a library."""
    device: str | None = None
    """The name of the device that computed."""
    device_type: DeviceType | None = None
    measurements: Mapping[str, float] = field(default_factory=dict, hash=False)
    shell: str | None = field(default=None, compare=False)
    """The one that `fix` is written for, if not the user's."""
    is_notable: bool = field(default=False, compare=False, repr=False)
    """Whether a pass says more than that it passed, and so keeps its own line. Not stored."""
    shared_reason: str | None = field(default=None, compare=False, repr=False)
    """Why a check was skipped, in words that hold for others like it. Not stored."""

    @property
    def steps(self) -> Steps:
        return cast(Steps, vars(self)["_steps"])

    def to_json(self) -> dict[str, Any]:
        return {key: v for key, v in finding_fields(self).items() if v is not None or key == "fix"}


def finding_fields(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.id,
        "status": finding.status,
        "summary": finding.summary,
        "fix": finding.fix,
        "steps": [step_to_json(step) for step in finding.steps],
        "library": finding.library,
        "device": finding.device,
        "device_type": finding.device_type,
        "measurements": dict(finding.measurements),
    }


def read_finding(table: Table) -> Finding:
    device_type = table.optional_text("device_type", one_of(*get_args(DeviceType)))
    measurements = table.table("measurements")
    return Finding(
        id=table.text("id"),
        status=cast(Status, table.text("status", one_of(*get_args(Status)))),
        summary=table.text("summary"),
        fix=read_steps(table.tables("steps")) or table.optional_text("fix"),
        library=table.optional_text("library"),
        device=table.optional_text("device"),
        device_type=cast(DeviceType | None, device_type),
        measurements={name: measurements.number(name) for name in measurements.data},
    )


def killed_by(signal: int | None) -> dict[str, float]:
    """The measurements of a check whose process a signal may have ended."""
    return {SIGNAL: signal} if signal else {}


def any_failed(findings: Iterable[Finding]) -> bool:
    return any(finding.status == "fail" for finding in findings)
