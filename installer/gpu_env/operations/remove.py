"""Deleting an environment."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_env.activation.modules.following import folders, follow
from gpu_env.activation.uses import JOB, Use, uses_of
from gpu_env.checks import receipts
from gpu_env.model.dialects import typed
from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.prefix_paths import is_path
from gpu_env.model.reporter import Reporter
from gpu_env.model.steps import Say, say
from gpu_env.model.wording import listed, size
from gpu_env.operations.default import release
from gpu_env.prefix import locate, names, registry, sites
from gpu_env.prefix.foreign import foreign_file
from gpu_env.prefix.generations import ManagedPrefix, has_hidden_folder, is_removed
from gpu_env.prefix.jobs import Jobs
from gpu_env.prefix.keeping import reason_to_keep
from gpu_env.prefix.use_records import MODULES
from gpu_env.prefix.workspace import hold_home, hold_prefix
from gpu_env.system.files import check_deletable, disk_use, remove_if_empty
from gpu_env.system.native import filing, mounts
from gpu_env.system.prefixes import is_environment


@dataclass(frozen=True)
class Removed:
    prefix: Path
    kept_bytes: int
    """What stays for jobs that cannot be seen."""


def remove(reference: str, reporter: Reporter, *, force: bool = False) -> Removed:
    """Delete an environment, or finish deleting it. Its wheels stay in the store until `gc`."""
    with hold_home(reporter) as home:
        prefix, kept = _prefix_to_remove(reference), []
        is_custom = prefix != names.link_of(prefix.name)
        if is_environment(str(prefix)) or has_hidden_folder(prefix):
            with hold_prefix(prefix, reporter) as managed:
                kept = _delete(managed, reference, reporter, force=force)
            remove_if_empty(managed.hidden)
        if home.writable:
            release(prefix, reporter)
            if kept and is_custom:
                names.remember_removed(prefix)
            else:
                names.removed_link(prefix).unlink(missing_ok=True)
            if is_custom or not is_removed(prefix):
                names.unregister(prefix)
            receipts.forget(prefix)
            follow(Reporter())  # For a prefix that was already gone.
    return Removed(prefix, disk_use(kept))


def _delete(
    managed: ManagedPrefix, reference: str, reporter: Reporter, *, force: bool
) -> list[Path]:
    """Returns the generations that stay for jobs."""
    spared = managed.reached_elsewhere()
    doomed = [generation for generation in managed.generations() if generation not in spared]
    for generation in doomed:
        check_deletable(generation)
        if not force and (obstacle := foreign_file(generation)):
            raise GpuEnvError(
                f"refusing to remove {reference}",
                cause=f"it holds {obstacle}, which gpu-env did not make",
                hint="move your own files out, or delete them too with --force",
            )
    current, jobs = managed.current(), Jobs(managed)
    if current:
        _check_uses(managed.prefix, reference, reporter, force=force)
    waits = force and filing.KEEPS_LOADED_FILES and any(map(jobs.use_of, doomed))
    force = force and not waits
    if current and not force and (mounts.is_on_network(managed.hidden) or jobs.use_of(current)):
        _retire(managed, current, reference)
    elif current or force:
        managed.withdraw()
    managed.sweep()
    kept = {}
    for generation in doomed:
        if not force and (reason := reason_to_keep(managed, generation, jobs)):
            kept[generation] = reason
            if waits:
                managed.give_up(generation)
        else:
            managed.delete(generation)
    if not kept:
        managed.withdraw()
        managed.sweep()
    else:
        reason = kept[current] if current in kept else next(iter(kept.values()))
        forced = typed("gpu-env", "remove", "--force", str(managed.prefix))
        reporter.warn(
            f"{size(disk_use(kept))} stays on disk, since {reason}. "
            + "`gpu-env gc` frees it after that"
            + ("" if filing.KEEPS_LOADED_FILES else f"; `{forced}` does so now")
        )
    for generation, link in spared.items():
        reporter.note(f"kept {generation}: {link} leads to it")
    if not spared:
        managed.store.collect((), reporter)
    return list(kept)


def _check_uses(prefix: Path, reference: str, reporter: Reporter, *, force: bool) -> None:
    uses = uses_of([prefix])[prefix]
    following = folders(Reporter())
    others = [use for use in uses if not (use.kind == MODULES and use.path in following)]
    if others and not force:
        raise _refusal(reference, others)
    if others != uses:
        follow(reporter, leaving=prefix)
        uses = uses_of([prefix])[prefix]
    if uses and not force:
        follow(Reporter())  # One folder could not be changed, so the others are put back.
        raise _refusal(reference, uses)
    for use in uses:
        reporter.warn(f"removing {reference}, although it is used by {use}")


def _refusal(reference: str, uses: Sequence[Use]) -> GpuEnvError:
    steps = [step for use in uses for step in use.remedy]
    if any(use.kind == JOB for use in uses):
        steps.append(Say("let the running programs end"))
    if any(use.doubt for use in uses):
        steps.append(Say("have the owner of what cannot be reached end that use"))
    return GpuEnvError(
        f"refusing to remove {reference}",
        cause=f"it is used by {listed(map(str, uses))}",
        hint=(*(steps or say("upgrade gpu-env")), Say("or remove it anyway with --force")),
    )


def _retire(managed: ManagedPrefix, current: Path, reference: str) -> None:
    try:
        managed.retire(current)
    except OSError as error:
        raise GpuEnvError(
            f"cannot remove {reference} and keep its files for running jobs",
            cause=error.strerror or str(error),
            hint="if no job uses it on any node, add --force, which frees the space at once",
        ) from error


def _prefix_to_remove(reference: str) -> Path:
    if known := registry.registered().get(registry.as_registered(reference)):
        return Path(known)
    if not reference:
        raise InputError("nothing to remove", cause="the name is empty", hint="see `gpu-env list`")
    left = Path(os.path.abspath(reference)) if is_path(reference) else names.link_of(reference)
    if has_hidden_folder(left):
        return left
    prefix = locate.locate(reference)
    for site in sites.reach() if not is_path(reference) else ():
        if prefix in site.environments.values():
            raise sites.refusal(reference, site.home)
    return Path(prefix)
