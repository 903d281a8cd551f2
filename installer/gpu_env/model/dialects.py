"""Steps as the text that a person pastes. This is the one place that writes them for a shell."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

from gpu_env.model.steps import Activate, Lead, Run, Say, Set, Step, can_be_pasted
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS

USUAL = {LINUX: "sh", WINDOWS: "powershell"}[SYSTEM]

# zsh takes a word that starts with `=` for a program to look up.
_PLAIN = re.compile(r"(?!=)[\w@+=:,./-]+", re.ASCII)
_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\-]+", re.ASCII)


def fish_quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def csh_quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''").replace("!", "'\\!'").replace("\n", "\\\n") + "'"


class Posix:
    def quoted(self, text: str) -> str:
        # At bash's prompt, a line that starts with `^` edits the history, even between quotes.
        return "'" + text.replace("'", "'\\''").replace("\n^", "\n''^") + "'"

    def word(self, text: str) -> str:
        return text if _PLAIN.fullmatch(text) else self.quoted(text)

    def command(self, argv: Sequence[str]) -> str:
        # Unquoted, a program with `=` in its name can be an assignment.
        program = self.quoted(argv[0]) if "=" in argv[0] else self.word(argv[0])
        return " ".join([program, *map(self.word, argv[1:])])

    def then(self, step: Step, text: str, rest: str) -> str:
        """The text of a step, and the rest, which must not run if that step fails."""
        return f"{text} && {rest}"

    def set(self, name: str, value: str) -> str:
        return f"export {name}={self.word(value)}"

    def unset(self, name: str) -> str:
        return f"unset {name}"

    def evaluate(self, command: str) -> str:
        return f'eval "$({command})"'


class Fish(Posix):
    def quoted(self, text: str) -> str:
        return fish_quote(text)

    def then(self, step: Step, text: str, rest: str) -> str:
        if isinstance(step, Set) and step.value is None:  # Erasing what is not there fails.
            text = f"begin; {text}; or true; end"
        return f"{text} && {rest}"

    def set(self, name: str, value: str) -> str:
        return f"set -gx {name} {self.word(value)}"

    def unset(self, name: str) -> str:
        return f"set -e {name}"

    def evaluate(self, command: str) -> str:
        return f"{command} | source"


class Csh(Posix):
    def quoted(self, text: str) -> str:
        return csh_quote(text)

    def set(self, name: str, value: str) -> str:
        return f"setenv {name} {self.word(value)}"

    def unset(self, name: str) -> str:
        return f"unsetenv {name}"

    def evaluate(self, command: str) -> str:
        if re.search(r'["`$!\\\n]', command):  # No quoting keeps these inside "`...`".
            return f"{command} | source /dev/stdin"
        return f'eval "`{command}`"'


class Cmd(Posix):
    """For the prompt, and not for a batch file. No word can hold a line break."""

    def quoted(self, text: str) -> str:
        # A variable is expanded even between quotes, so each `%` stands outside them.
        return "^%".join(map(self._between_quotes, text.split("%")))

    def word(self, text: str) -> str:
        return text if _PLAIN_ON_WINDOWS.fullmatch(text) else self.quoted(text)

    def set(self, name: str, value: str) -> str:
        if re.search('["%]', value):
            return "set " + re.sub('["%<>|&^()]', r"^\g<0>", f'"{name}={value}"')
        return f'set "{name}={value}"'

    def unset(self, name: str) -> str:
        return self.set(name, "")

    def then(self, step: Step, text: str, rest: str) -> str:
        if isinstance(step, Set) and not step.value:  # Clearing what is not there fails.
            return f"({text} || ver >nul) && {rest}"
        return f"{text} && {rest}"

    def evaluate(self, command: str) -> str:
        return f"""for /f "delims=" %i in ('{command}') do @%i"""

    def _between_quotes(self, text: str) -> str:
        """Backslashes count double before a quote, and so before the last one too."""
        return '"' + re.sub(r'(\\*)("|\Z)', lambda hit: hit[1] * 2 + hit[2] * 2, text) + '"'


class PowerShell(Posix):
    """Before 7.3, it drops an empty word, and the double quotes in a word."""

    def quoted(self, text: str) -> str:
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"

    def word(self, text: str) -> str:
        is_split = re.match(r"-(?!-).*[.:]", text)  # Read as a parameter, and its value.
        return text if _PLAIN_ON_WINDOWS.fullmatch(text) and not is_split else self.quoted(text)

    def command(self, argv: Sequence[str]) -> str:
        line = super().command(argv)
        return line if line[0].isalpha() else f"& {line}"

    def then(self, step: Step, text: str, rest: str) -> str:
        # Windows' own PowerShell, 5.1, has no `&&`.
        return f"{text}; {rest}" if isinstance(step, Set) else f"{text}; if ($?) {{ {rest} }}"

    def set(self, name: str, value: str) -> str:
        return f"$env:{name} = {self.quoted(value)}"

    def unset(self, name: str) -> str:
        return f"$env:{name} = $null"

    def evaluate(self, command: str) -> str:
        return f"{command} | Out-String | Invoke-Expression"


DIALECTS: Mapping[str, Posix] = {
    **dict.fromkeys(("sh", "bash", "zsh"), Posix()),
    **dict.fromkeys(("csh", "tcsh"), Csh()),
    "fish": Fish(),
    "cmd": Cmd(),
    "powershell": PowerShell(),
}


_users_shell: list[Callable[[], str]] = [lambda: USUAL]


def write_for(shell: Callable[[], str]) -> None:
    """Where no shell is named from now on. It is asked only once something is written."""
    _users_shell[0] = functools.cache(shell)


def typed(*argv: str) -> str:
    """A command as the user would type it."""
    return render([Run(argv)])


def render(steps: Sequence[Step], shell: str | None = None) -> str:
    """One line that can be pasted, where no step needs a person. Else prose around the commands."""
    if steps and can_be_pasted(steps):
        return _line(steps, DIALECTS[shell or _users_shell[0]()])
    return in_prose(steps, shell)


def in_prose(steps: Sequence[Step], shell: str | None = None) -> str:
    dialect = DIALECTS[shell or _users_shell[0]()]
    sentence, gap = "", ""
    for is_prose, group in groupby(steps, key=lambda step: isinstance(step, Say)):
        if not is_prose:
            sentence += f"{gap}run `{_line(list(group), dialect)}`"
            gap = "; "
            continue
        for step in group:
            sentence += gap + _text(step, dialect)
            gap = " " if isinstance(step, Lead) else "; "
    return sentence


def _line(steps: Sequence[Step], dialect: Posix) -> str:
    text = _text(steps[0], dialect)
    return dialect.then(steps[0], text, _line(steps[1:], dialect)) if steps[1:] else text


def _text(step: Step, dialect: Posix) -> str:
    match step:
        case Say(text):
            return text
        case Set(name, None):
            return dialect.unset(name)
        case Set(name, value):
            return dialect.set(name, value or "")
        case Activate():
            return dialect.evaluate(dialect.command(step.argv))
        case Run(argv):
            return dialect.command(argv)
