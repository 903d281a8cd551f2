"""The rows of messages.toml, the causes in causes.toml that they point to, and cures.toml."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli

from gpu_env.model.finding import Status
from gpu_env.model.steps import Steps, steps_of
from gpu_env.vendors.nvidia import status_codes

Recipe = Sequence[Mapping[str, Any]]
"""Steps as the tables write them. cures.toml explains the keys."""


@dataclass(frozen=True)
class Cause:
    id: str
    """A finding id."""
    text: str
    fix: Recipe = ()
    """For when no other cure applies."""
    steps: Steps = ()
    """The same, for a cause that a status code stands for."""
    check: str | None = None
    """The function in `diagnoses.checks` that weighs it against this host."""
    needs_proof: bool = False
    """Whether it is too rare to be named unless the check speaks for it."""
    remedy: str | None = None
    """The function in `diagnoses.message_fixes` that makes a fix for this host."""
    status_word: Status = "fail"
    explains: Sequence[str] = ()
    """The causes that it is mistaken for, and rules out."""
    denies_gpu: bool = False
    """Whether it leaves a program no GPU, so that one which then has a GPU refutes it."""


@dataclass(frozen=True)
class Meaning:
    place: int
    """In the table."""
    causes: Sequence[str] = ()
    """The likeliest first, after those that need proof. With none, the line is harmless."""
    vague: bool = False
    """Whether it follows from many faults, and so yields to any message that says more."""
    where: Sequence[str] = ()
    """Tags of signs.toml, of which the log must show one for these words to mean this."""
    package: str | None = None
    """The row of the package table that prints it."""
    component: str | None = None
    path: str = ""
    """Where in a prefix the file would be that the message names."""
    need: str | None = None
    """The version or the compute capability that is needed, where the message does not say."""
    codes: Sequence[int] = ()
    """CUDA's status codes that mean the same."""
    text: str | None = None
    """Its own words for the first of its causes, and its own `fix` for that."""
    fix: Recipe = field(default=(), compare=False)


@dataclass(frozen=True)
class Row:
    pattern: str
    sample: str
    meaning: Meaning


@dataclass(frozen=True)
class Cure:
    """cures.toml explains the keys."""

    where: Sequence[str]
    fix: Recipe
    causes: Sequence[str] = ()
    ids: Sequence[str] = ()
    not_ours: Sequence[str] = ()
    unless: Sequence[str] = ()


@functools.cache
def document(name: str) -> dict[str, Any]:
    return tomli.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """A `fix` that is a text is one `say`, and `admin` is short for a fix of that one step."""
    fields = {k.replace("-", "_"): tuple(v) if isinstance(v, list) else v for k, v in row.items()}
    if "admin" in fields:
        fields["fix"] = ({"admin": fields.pop("admin")},)
    elif isinstance(fields.get("fix"), str):
        fields["fix"] = ({"say": fields["fix"]},)
    return fields


@functools.cache
def causes() -> dict[str, Cause]:
    """`like` copies another cause, and `status` takes a code's."""
    rows, found = document("causes.toml"), {}
    for name, own in rows.items():
        row = _fields(rows.get(own.get("like"), {})) | _fields(own)
        row.pop("like", None)
        if code := row.pop("status", None):
            known = status_codes.CAUSES[code]
            row |= {"id": known.id, "text": known.cause, "steps": steps_of(known.fix)}
        found[name] = Cause(**row)
    return found


@functools.cache
def cures() -> tuple[Cure, ...]:
    return tuple(Cure(**_fields(row)) for row in document("cures.toml")["cures"])


@functools.cache
def rows(kind: str = "messages") -> tuple[Row, ...]:
    """`kind` is "messages", "files", or "libraries" for those that could not be loaded."""
    found = []
    for place, group in enumerate(document("messages.toml")[kind]):
        fields = _fields(group)
        pairs = fields.pop("rows")
        meaning = Meaning(place, **fields)
        known = filter(None, map(status_codes.CAUSES.get, meaning.codes))
        names = [(rf"{name.lower()}\b", name) for cause in known for name in cause.names]
        found += [Row(pattern, sample, meaning) for pattern, sample in (*pairs, *names)]
    return tuple(found)
