"""Filling in what the command line left out."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import TypeVar

from gpu_env.model.request import Choice, ProjectSettings, Sources, Target
from gpu_env.settings.keys import KEYS
from gpu_env.settings.load import Value

Record = TypeVar("Record", Choice, Sources, Target)


def with_settings(
    record: Record,
    settings: Mapping[str, Value],
    given: Collection[str] | None = None,
    *,
    for_program: bool = False,
) -> Record:
    """`given` are the fields that the user set: by default, those that differ from their default.

    With `for_program`, a program decides what to install, and general defaults for that yield.
    """
    if given is None:
        given = [
            field.name for field in fields(record) if getattr(record, field.name) != field.default
        ]
    values = {
        key.field: settings[name]
        for name, key in KEYS.items()
        if key.record is type(record) and key.field not in given
    }
    if isinstance(record, Target) and given:
        return record  # Half of another machine's description would describe neither.
    if isinstance(record, Choice):
        for_program = for_program or bool(record.binaries or settings["for-binary"].value)
        for field in ("kind", "cuda", "cudnn", "only", "extras"):
            is_overruled = field in ("kind", "cuda") and not {"kind", "cuda"}.isdisjoint(given)
            if field in values and (is_overruled or (for_program and values[field].is_general)):
                del values[field]
        values["is_from_settings"] = Value({"kind", "cuda", "cudnn"}.isdisjoint(given), "")
        values["names_components"] = Value(not {"only", "extras"}.isdisjoint(given), "")
    if not isinstance(record, Target):
        values["from_project"] = Value(_from_project(values.values(), settings["manifest"]), "")
    return replace(record, **{field: setting.value for field, setting in values.items()})


def _from_project(used: Collection[Value], manifest: Value) -> ProjectSettings | None:
    file = manifest.project_file
    named: set[object] = set()
    for setting in used:
        if setting.project_file:
            file = setting.project_file
            named.update(setting.value if isinstance(setting.value, tuple) else [setting.value])
    return ProjectSettings(file, frozenset(named), bool(manifest.project_file)) if file else None
