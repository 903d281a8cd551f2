"""Making a plan real: fetch into the store, then wire the prefix."""

import os
import re
from dataclasses import replace
from pathlib import Path

from gpu_env.model.environment import Environment
from gpu_env.model.errors import InputError
from gpu_env.model.plan import Plan
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Destination, Sources
from gpu_env.model.steps import lead, ours
from gpu_env.model.systems import SYSTEM, system_of
from gpu_env.model.wording import listed
from gpu_env.operations import reinstall
from gpu_env.prefix import names, record, registry
from gpu_env.prefix.foreign import foreign_files
from gpu_env.prefix.generations import ManagedPrefix
from gpu_env.prefix.wiring import design, wire
from gpu_env.prefix.workspace import hold_home, hold_prefix, supply
from gpu_env.store.entries import FOLDER_NAME
from gpu_env.system.prefixes import generation_of, inside, is_environment


def build(
    plan: Plan, where: Destination, sources: Sources, reporter: Reporter, *, add: bool = False
) -> tuple[Environment, int]:
    """Returns the environment and the bytes downloaded. `add` keeps what is installed there."""
    if system_of(plan.platform) != SYSTEM:
        raise InputError(
            f"cannot install for {plan.platform}",
            cause=f"on {SYSTEM.title()}, gpu-env wires environments for {SYSTEM.title()} only",
            hint="`gpu-env download` and `gpu-env lock` take the same options, and serve pip",
        )
    names.check_name(plan.kind if where.name is None else where.name)
    with hold_home(reporter) as home:
        where = replace(where, name=where.name and registry.as_registered(where.name))
        prefix = _choose_prefix(plan, where)
        with (
            names.taking_lost_name(prefix),
            names.forgetting_if_absent(prefix),
            hold_prefix(prefix, reporter) as managed,
        ):
            old = _installed_at(managed)
            if old and not where.replace:
                plan = _over(old, plan, add=add)
            if " " in os.path.realpath(prefix) and (plan.wheel("tools") or plan.wheel("nsight")):
                reporter.warn("compute-sanitizer and ncu need a --prefix with no space in its path")
            name = _choose_name(plan, where, prefix, old, reporter)
            at = _place_in_order(name, old, plan, where)
            # An unreadable record suggests a power cut, which may have hit the store too.
            suspect = old is None and managed.current() is not None
            if (
                home.writable
                and prefix != names.link_of(name)
                and name not in registry.registered()
            ):
                names.reserve(name, prefix)  # So that `gc` finds what a killed install leaves.

            intact = reinstall.intact_test(old, plan)
            entries, downloaded = supply(
                home, managed, plan.wheels, sources, reporter, deep=suspect, is_optional=intact
            )
            environment, files = design(name, prefix, plan, entries, old)
            if suspect and not where.replace:
                _check_over_damaged(managed, environment)
            if old and _is_same(old, environment):
                environment = old
            else:
                if old:
                    _warn_of_foreign_files(old, reporter)
                environment = wire(managed, environment, files)

        if home.writable:
            names.register(name, prefix, at)
        else:
            reporter.warn(f"{registry.home()} is not writable, so use --env {prefix}, not a name")
    return environment, downloaded


def _place_in_order(
    name: str, old: Environment | None, plan: Plan, where: Destination
) -> int | None:
    """The time for its name. None is now: only a new environment becomes the last installed."""
    at = names.installed_at(name)
    if not where.as_default:
        return at or registry.NEVER_DEFAULT
    is_known = old and old.plan.kind == plan.kind and at != registry.NEVER_DEFAULT
    return at if is_known else None


def _choose_prefix(plan: Plan, where: Destination) -> Path:
    name = where.name or plan.kind
    if where.prefix:
        prefix = Path(os.path.abspath(os.path.expanduser(where.prefix)))
        if names.same_place(prefix, names.link_of(prefix.name)):
            prefix = _prefix_in_home(registry.as_registered(prefix.name), where)
    else:
        prefix = Path(registry.reachable(name) or names.link_of(name))
    names.check_prefix(prefix)
    for parent in prefix.parents:
        if is_environment(str(parent)):
            raise InputError(
                f"cannot install into {prefix}",
                cause=f"it is inside the environment {parent}",
                hint="choose a --prefix outside it",
            )
        if parent.name == FOLDER_NAME:
            raise InputError(
                f"cannot install into {prefix}",
                cause=f"it is inside the store {parent}, which `gpu-env gc` cleans",
                hint="choose a --prefix outside it",
            )
    return prefix


def _prefix_in_home(name: str, where: Destination) -> Path:
    names.check_name(name)
    if where.name not in (None, name):
        raise InputError(
            f"cannot use the name {where.name!r}",
            cause=f"a prefix in {registry.names_folder()} is named after its folder, {name}",
            hint="leave out --prefix or --name",
        )
    return names.link_of(name)


def _choose_name(
    plan: Plan, where: Destination, prefix: Path, old: Environment | None, reporter: Reporter
) -> str:
    if prefix.parent == Path(registry.names_folder()):
        return prefix.name
    wanted = where.name or (old.name if old and _keeps_name(old, plan) else plan.kind)
    if not (where.name or old or where.replace) and os.path.lexists(inside(prefix, "lib")):
        # The record is damaged, but the home still knows the name.
        known = registry.registered().items()
        wanted = next((name for name, path in known if names.same_place(path, prefix)), wanted)
    name = names.free_name(wanted, prefix)
    if name == wanted:
        return name
    elsewhere = registry.registered()[wanted]
    if not where.name:
        reporter.note(f"{wanted} already names {elsewhere}, so this environment is called {name}")
        return name
    if where.replace and Path(elsewhere) != names.link_of(wanted):
        reporter.warn(f"{elsewhere} loses the name {wanted}; its files stay")
        return wanted
    raise InputError(
        f"the name {wanted} is taken",
        cause=f"it is the environment at {elsewhere}",
        hint=lead("choose another --name, or first", ours("remove", wanted)),
    )


def _keeps_name(old: Environment, plan: Plan) -> bool:
    """A name that came from the kind follows the kind. One that the user chose stays."""
    from_kind = re.fullmatch(rf"{re.escape(old.plan.kind)}(-[0-9]+)?", old.name)
    return old.plan.kind == plan.kind or not from_kind


def _warn_of_foreign_files(old: Environment, reporter: Reporter) -> None:
    if paths := foreign_files(old):
        others = f" and {len(paths) - 1} more" if paths[1:] else ""
        reporter.warn(
            f"gpu-env did not install {paths[0]}{others}, which the new {old.prefix} will lack: "
            f"look in {generation_of(old.prefix)}"
        )


def _installed_at(managed: ManagedPrefix) -> Environment | None:
    try:
        return record.load(managed.prefix) if managed.current() else None
    except record.DamagedRecord:
        return None


def _over(old: Environment, plan: Plan, *, add: bool) -> Plan:
    if add:
        plan = reinstall.keeping_components(old.plan, plan)
    if losses := reinstall.losses(old.plan, plan):
        raise InputError(
            f"{old.name} is already installed at {old.prefix}, and differs",
            cause=f"this install would {listed(losses)}",
            hint="keep both with another --name (or --prefix), or give up the old with --replace",
        )
    return replace(plan, aliases={**old.plan.aliases, **plan.aliases})


def _check_over_damaged(managed: ManagedPrefix, new: Environment) -> None:
    if loss := reinstall.loss_of_files(Path(managed.current() or managed.pointer).resolve(), new):
        raise InputError(
            f"another environment is already installed at {new.prefix}",
            cause=f"its record is damaged, and its files show that this install would {loss}",
            hint="mend it with the options that it was installed with, or add --replace",
        )


def _is_same(old: Environment, new: Environment) -> bool:
    def essence(environment: Environment) -> object:
        hashes = {path: file.sha256 for path, file in environment.files.items()}
        plan = environment.plan
        return environment.name, set(plan.wheels), plan.support, hashes, environment.links

    # A file that lacks the time of the store's is hashed, since it came from another entry.
    return essence(old) == essence(new) and not record.changed_files(replace(old, files=new.files))
