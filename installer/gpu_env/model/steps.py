"""A fix as data: what to run, what to set, and what only a person can do, in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Run:
    argv: tuple[str, ...]


@dataclass(frozen=True)
class Start(Run):
    """Starts the user's own program, which `--fix` never does."""

    environment: str | None = None
    """Ours, in which it is started."""
    preparation: tuple[str, ...] = ()
    """The command that installs what this one would, and starts nothing."""


@dataclass(frozen=True)
class Activate:
    """Makes the user's shell use one of our environments."""

    environment: str

    @property
    def argv(self) -> tuple[str, ...]:
        return "gpu-env", "activate", "--env", self.environment


@dataclass(frozen=True)
class Set:
    name: str
    value: str | None
    """Plain text, which no shell expands. None unsets the variable."""


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Lead(Say):
    """Opens the next step's sentence, and says when or where that applies."""


Step = Run | Activate | Set | Say
Steps = tuple[Step, ...]
Remedy = Steps | str | None
"""A text is short for one `Say`."""


def run(*argv: str) -> Steps:
    return (Run(argv),)


def ours(*words: str) -> Steps:
    return run("gpu-env", *words)


def say(text: str) -> Steps:
    return (Say(text),)


def lead(text: str, remedy: Remedy) -> Steps:
    return (Lead(text), *steps_of(remedy))


def otherwise(first: Remedy, second: Remedy) -> Steps:
    return (*steps_of(first), *lead("else", second))


def tell_the_admin(sentence: str) -> Steps:
    return say(f'tell the admin: "{sentence}"')


def is_ours(step: Step) -> bool:
    return isinstance(step, Run | Activate) and step.argv[0] == "gpu-env"


def can_be_pasted(steps: Sequence[Step]) -> bool:
    return not any(isinstance(step, Say) for step in steps)


def has_command(steps: Steps) -> bool:
    return any(isinstance(step, Run) for step in steps)


def steps_of(remedy: Remedy) -> Steps:
    if isinstance(remedy, str):
        return say(remedy) if remedy else ()
    return remedy or ()


def with_texts(step: Step, change: Callable[[str], str]) -> Step:
    """The step with each of its words, values and sentences changed."""
    match step:
        case Say(text):
            return replace(step, text=change(text))
        case Set(name, value):
            return Set(name, value and change(value))
        case Activate(environment):
            return Activate(change(environment))
        case Run(argv):
            return replace(step, argv=tuple(map(change, argv)))
