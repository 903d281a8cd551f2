"""The one result type of smoke, verify and doctor."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["pass", "warn", "fail", "skip"]


@dataclass(frozen=True)
class Finding:
    id: str
    status: Status
    summary: str
    fix: str | None = None
    library: str | None = None
    """The path that really answered, where the check names a library."""
    device: str | None = None
    """The name of the device that computed."""
    device_type: Literal["gpu", "cpu"] | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: v for key, v in vars(self).items() if v is not None or key == "fix"}


def any_failed(findings: Iterable[Finding]) -> bool:
    return any(finding.status == "fail" for finding in findings)
