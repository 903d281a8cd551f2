"""The words that findings and trees share."""

from collections.abc import Mapping, Sequence

from gpu_env.model.program import Rule
from gpu_env.model.wording import listed

BECAUSE: Mapping[Rule | None, str] = {
    "its path": "by its path",
    "LD_PRELOAD": "by LD_PRELOAD",
    "RPATH": "by an RPATH",
    "LD_LIBRARY_PATH": "by LD_LIBRARY_PATH",
    "RUNPATH": "by a RUNPATH",
    "preload": "loaded beforehand",
    "cache": "by ld.so.cache",
    "its folder": "beside the program",
    "PATH": "by PATH",
    "default": "in a default folder",
}
_MOST_NAMED = 10


def some(words: Sequence[str]) -> str:
    """A list that stays readable however long it is."""
    more = [f"{len(words) - _MOST_NAMED:,} more"] if len(words) > _MOST_NAMED else []
    return listed([*words[:_MOST_NAMED], *more])


def printable(text: str) -> str:
    """A name inside a file must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
