"""What the child that measures a GPU replies. A bare `Status` comes first, and another last."""

from dataclasses import dataclass

from gpu_env.checks.health.status import Status


@dataclass(frozen=True)
class Began:
    id: str


@dataclass(frozen=True)
class UnderLoad:
    id: str
    status: Status


@dataclass(frozen=True)
class Measured:
    id: str
    amount: float
    """A rate, or the bytes of memory that were tested."""
    wrong_words: int = 0


@dataclass(frozen=True)
class NotMeasured:
    id: str
    reason: str
    is_fault: bool = False


Reading = Status | Began | UnderLoad | Measured | NotMeasured
