"""What installing over an environment may do: add, but neither drop nor change."""

import stat
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from gpu_env.model.environment import Environment
from gpu_env.model.plan import Plan, Support, Wheel
from gpu_env.model.prefix_paths import RECORD
from gpu_env.model.versions import highest
from gpu_env.prefix.damage import inspect
from gpu_env.prefix.foreign import looks_foreign
from gpu_env.system.files import paths_under
from gpu_env.toolchain.metadata import version_file


def losses(old: Plan, new: Plan) -> list[str]:
    if old.kind != new.kind:
        return [f"change {old.kind} to {new.kind}"]
    found = []
    for wheel, *_ in old.components.values():
        successor = new.wheel(wheel.component)
        if successor is None:
            found.append(f"drop {wheel.component}")
        elif successor.version != wheel.version:
            found.append(f"change {wheel.component} from {wheel.version} to {successor.version}")
        elif _is_another_build(old, new, wheel.component):
            found.append(f"change {wheel.component} {wheel.version} to another build")
    return found


def _is_another_build(old: Plan, new: Plan, component: str) -> bool:
    """With the same SHA256, another payload digest only corrects a false pin."""
    has_other_files = new.payloads(component) != old.payloads(component)
    return has_other_files and new.pins(component) != old.pins(component)


def loss_of_files(generation: Path, new: Environment) -> str | None:
    """What `new` would drop or change in a generation whose record is lost."""
    for path, text in version_file(new.plan).items():
        old = (generation / path).read_bytes() if (generation / path).is_file() else b""
        if old.endswith(b"\n") and old != text.encode():
            return f"change {old.decode(errors='replace').strip()[:40]!r} to {text.strip()!r}"
    for path in paths_under(generation):
        status = (generation / path).lstat()
        if path == RECORD or not stat.S_ISREG(status.st_mode) or looks_foreign(generation, path):
            continue
        if path not in new.files:
            return f"drop {path}"
        # A power cut leaves a file empty, or zeroed at its full size.
        if path in new.owners and status.st_size not in (0, new.files[path].size):
            return f"change {path}"
    return None


def intact_test(old: Environment | None, new: Plan) -> Callable[[Wheel], bool]:
    """Tells whether `old` can give a wheel's files to `new`, with no store."""
    # A file that two wheels hold is recorded under one of them, which must not go.
    if not old or losses(old.plan, new):
        return lambda _: False

    @cache
    def is_intact(component: str) -> bool:
        if new.pins(component) != old.plan.pins(component):
            return False
        if new.payloads(component) != old.plan.payloads(component):
            return False
        # Only a hash shows a file that a power cut zeroed.
        damage = inspect(old, deep=True, components=[component])
        return all(fault.id == "file-mode" for fault in damage)

    # Archives are shared by components and link into any package, so they hold only all together.
    return lambda wheel: all(
        map(is_intact, [wheel.component] if wheel.is_wheel else new.components)
    )


def keeping_components(old: Plan, new: Plan) -> Plan:
    """`new`, and the components that only `old` has."""
    kept = tuple(wheel for wheel in old.wheels if not new.wheel(wheel.component))
    if old.kind != new.kind or not kept:
        return new
    return replace(new, wheels=new.wheels + kept, support=_common(old.support, new.support))


def keeping_versions(old: Plan, new: Plan) -> Plan:
    """`old`, and the components that only `new` has."""
    # With the same SHA256, the new pin may correct a false one.
    usable = (name for name in new.versions if old.pins(name) in (set(), new.pins(name)))
    wheels = old.components | {name: new.components[name] for name in usable}
    in_order = (wheel for name in new.components | wheels for wheel in wheels[name])
    support = _common(old.support, new.support)
    return replace(new, wheels=tuple(in_order), support=support, aliases=old.aliases)


def _common(first: Support, second: Support) -> Support:
    archs = tuple(arch for arch in first.archs if arch in second.archs or not second.archs)
    return Support(
        min_driver=highest([first.min_driver, second.min_driver]),
        archs=archs or second.archs,
        glibc=highest([first.glibc, second.glibc]),
    )
