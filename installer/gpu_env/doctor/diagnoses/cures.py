"""Choosing the cure that the tables hold for a case, and filling in its blanks."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gpu_env.doctor.diagnoses import circumstances, message_fixes, package_fixes
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.logs import Message
from gpu_env.doctor.messages.table import Cure, Meaning, Recipe, causes, cures
from gpu_env.model.finding import Finding
from gpu_env.model.steps import Say, Set, Steps, is_ours, run, say, tell_the_admin
from gpu_env.model.versions import major

_BLANK = re.compile(r"\{([a-z-]+)\}")
_NO_MESSAGE = Message("", Meaning(0))


class _DoesNotApply(Exception):
    """A blank has no value here, or a remedy has nothing to offer."""


def for_message(evidence: Evidence, message: Message, name: str) -> Steps:
    """The message's own cure comes first, then the program's, the system's and the cause's."""
    cause, rows = causes()[name], _applying(evidence, message)
    recipes = [message.meaning.fix] if name == message.meaning.causes[0] else []
    recipes += [cure.fix for cure in rows if name in cure.causes]
    recipes += [[{"remedy": cause.remedy}]] if cause.remedy else []
    recipes += [cure.fix for cure in rows if cause.id in cure.ids]
    steps = _first(evidence, message, [*recipes, cause.fix]) or cause.steps
    if any(map(is_ours, steps)):
        return _first(evidence, message, [c.fix for c in rows if cause.id in c.not_ours]) or steps
    return steps


def of_the_system(evidence: Evidence) -> list[Cure]:
    """The rows that apply whatever the message."""
    return _applying(evidence, _NO_MESSAGE)


def for_finding(evidence: Evidence, finding: Finding, rows: Sequence[Cure]) -> Steps:
    """Its own steps, unless one of `rows` says that they are of no use on this system."""
    recipes = []
    if any(map(is_ours, finding.steps)):
        recipes = [cure.fix for cure in rows if finding.id in cure.not_ours]
    elif finding.steps and all(isinstance(step, Say) for step in finding.steps):
        recipes = [cure.fix for cure in rows if finding.id in cure.ids]
    return _first(evidence, _NO_MESSAGE, recipes) or finding.steps


def _applying(evidence: Evidence, message: Message) -> list[Cure]:
    tags = circumstances.tags(evidence, message)
    return [cure for cure in cures() if tags >= {*cure.where} and tags.isdisjoint(cure.unless)]


def _first(evidence: Evidence, message: Message, recipes: list[Recipe]) -> Steps:
    values = _values(evidence, message)
    for recipe in filter(None, recipes):
        try:
            filled = [_filled(step, values) for step in recipe]
            return tuple(part for step in filled for part in _steps(evidence, message, step))
        except _DoesNotApply:
            continue
    return ()


def _values(evidence: Evidence, message: Message) -> dict[str, str | None]:
    host = evidence.target
    archs = sorted({gpu.arch for gpu in host.gpus if gpu.arch})
    return {
        **message.values,
        "need": message.need,
        "driver-cuda": host.cuda,
        "driver-major": host.cuda and str(major(host.cuda)),
        "cuda": circumstances.built_for(evidence),
        "archs": ";".join(arch.replace(".", "") for arch in archs),
        "sm": archs[0].replace(".", "") if archs else None,
        "module": next(iter(evidence.origin.modules), None),
    }


def _filled(value: Any, values: Mapping[str, str | None]) -> Any:
    def blank(hit: re.Match[str]) -> str:
        if not (text := values.get(hit[1])):
            raise _DoesNotApply
        return text

    if isinstance(value, dict):
        return {key: _filled(inner, values) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, values) for inner in value]
    return _BLANK.sub(blank, value)


def _steps(evidence: Evidence, message: Message, step: Mapping[str, Any]) -> Steps:
    options, gone = step.get("options", ()), step.get("gone", ())
    match step:
        case {"say": text}:
            return say(text)
        case {"admin": text}:
            return tell_the_admin(text)
        case {"set": variables}:
            return tuple(Set(name, value) for name, value in variables.items())
        case {"unset": names}:
            return tuple(Set(name, None) for name in names)
        case {"run": argv}:
            return run(*argv)
        case {"add": lines}:
            return package_fixes.change(evidence, None, "add", lines, gone, options)
        case {"build": lines}:
            return package_fixes.change(evidence, None, "build", lines, gone, options)
        case {"conda": specs}:
            return package_fixes.change(evidence, None, "conda", specs)
    steps: Steps | None = getattr(message_fixes, step["remedy"])(evidence, message)
    if not steps:
        raise _DoesNotApply
    return steps
