"""The table of programs that start another, and the reading of their options."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import tomli

_VALUED_IN_HELP = re.compile(r"(?m)^ {1,6}(?:(-\w), )?(--[\w-]+) <")


@dataclass(frozen=True)
class Launcher:
    """A row of `launchers.toml`, which explains the fields."""

    names: tuple[str, ...] = ()
    valued: tuple[str, ...] = ()
    pairs: tuple[str, ...] = ()
    one_dash: bool = False
    operands: int = 0
    chdir: tuple[str, ...] = ()
    assigns: bool = False
    unsets: tuple[str, ...] = ()
    empties: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()
    shell: tuple[str, ...] = ()
    hides: tuple[str, ...] = ()
    remote: bool = False
    verb: tuple[str, ...] = ()
    help: tuple[str, ...] = ()
    project: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    in_project: bool = False
    active: tuple[str, ...] = ()
    renews: tuple[str, ...] = ()
    asking: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    inline: tuple[str, ...] = ()
    selects: bool = False
    streams: bool = False

    def with_help(self, text: str) -> "Launcher":
        """Add the options that its own help shows with a value, since each release has new ones."""
        shown = (name for names in _VALUED_IN_HELP.findall(text) for name in names if name)
        return replace(self, valued=(*self.valued, *shown))


@cache
def launchers() -> dict[str, Launcher]:
    found: dict[str, Launcher] = {}
    for name, row in tomli.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items():
        lists = {key: tuple(text.split()) for key, text in row.items() if isinstance(text, str)}
        launcher = Launcher(**(row | lists))
        found |= dict.fromkeys((name, *launcher.names), launcher)
    return found


@dataclass
class Options:
    given: list[tuple[str, str]] = field(default_factory=list)
    """Each option with its value, which is empty for a flag."""

    def values(self, names: Collection[str]) -> list[str]:
        return [value for name, value in self.given if name in names]

    def has(self, names: Collection[str]) -> bool:
        return bool(self.values(names))

    def read(
        self, launcher: Launcher, words: list[str], is_command: Callable[[str], bool] | None = None
    ) -> list[str]:
        """Take the options from the front of `words`, and return the rest.

        With `is_command`, a word that fails it is the value of an option that the table lacks.
        """
        words = list(words)
        while words and (words[0] in launcher.empties or _is_option(words[0])):
            if (word := words.pop(0)) == "--":
                break
            *flags, (name, value) = _split(launcher, word)
            self.given += [(flag, "") for flag, _ in flags]
            if name in launcher.pairs:
                value, words = "=".join(words[:2]), words[2:]
            elif value is None and words:
                is_stray = is_command and not _is_option(words[0]) and not is_command(words[0])
                value = words.pop(0) if name in launcher.valued or is_stray else None
            self.given.append((name, value or ""))
            if name in launcher.splits:
                break
        return words


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _split(launcher: Launcher, word: str) -> list[tuple[str, str | None]]:
    """The options in one word, each with the value that is attached to it."""
    if launcher.one_dash:
        word = "-" + word.lstrip("-")
    if launcher.one_dash or word.startswith("--") or word == "-":
        name, equals, value = word.partition("=")
        return [(name, value if equals else None)]
    found: list[tuple[str, str | None]] = []
    for end, letter in enumerate(word[1:], 2):
        if f"-{letter}" in launcher.valued:
            return [*found, (f"-{letter}", word[end:] or None)]
        found.append((f"-{letter}", None))
    return found
