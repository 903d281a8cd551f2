"""Listing environments, each with its fit, the state of its proof, and its uses."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.activation.uses import Use, uses_of
from gpu_env.checks import receipts
from gpu_env.host.detect import detect_host
from gpu_env.model.environment import Environment
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.host import Host
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Target
from gpu_env.operations.preview import Served, preview
from gpu_env.prefix import locate, record, registry, sites
from gpu_env.prefix.cut_files import power_cut_damage
from gpu_env.prefix.generations import hidden_folders, is_removed
from gpu_env.store.entries import FOLDER_NAME
from gpu_env.system.files import file_sizes
from gpu_env.system.native import places
from gpu_env.system.prefixes import is_environment


@dataclass(frozen=True)
class Listed:
    name: str
    prefix: Path
    environment: Environment | None
    state: str
    reason: str
    site: str | None = None
    used_by: tuple[Use, ...] = ()
    is_default: bool = False
    fits: bool | None = None
    """None where too little is known of the machine."""
    misfits: tuple[str, ...] = ()
    """Each machine that it cannot run on, and why."""


@dataclass(frozen=True)
class Listing:
    environments: list[Listed]
    groups: list[Served]
    total_bytes: int
    own_bytes: int
    """The part that is no site's."""


def list_environments(target: Target, reporter: Reporter) -> Listing:
    reached = sites.usable(reporter)
    homes = {Path(path): site.home for site in reached for path in site.environments.values()}
    every = sites.named(reached) | registry.registered()
    known = {name: Path(prefix) for name, prefix in every.items() if not is_removed(Path(prefix))}
    active = places.prefix_of(os.environ.get("GPU_ENV", ""))
    if os.sep in active and is_environment(active) and Path(active) not in known.values():
        known[active] = Path(active)
    rows, groups = [], []
    if known:
        host = detect_host()
        rows = [_row(name, prefix, homes.get(prefix), host) for name, prefix in known.items()]
        target = target.known_as([host]) if target == Target() else target
    if known or target != Target():
        readable = [replace(row.environment, name=row.name) for row in rows if row.environment]
        groups = preview(readable, target)
    uses, default = uses_of([row.prefix for row in rows]), None
    with suppress(GpuEnvError):
        default = Path(locate.default())
    rows = [
        replace(
            _judged(row, groups), used_by=tuple(uses[row.prefix]), is_default=row.prefix == default
        )
        for row in rows
    ]
    return Listing(rows, groups, *_disk_use(rows, reached))


def _row(name: str, prefix: Path, site: str | None, host: Host) -> Listed:
    if not is_environment(str(prefix)):
        reason = f"its prefix cannot be reached; if it is gone, run `gpu-env remove {name}`"
        return Listed(name, prefix, None, "missing", reason, site)
    try:
        environment = record.load(prefix)
    except GpuEnvError as error:
        return Listed(name, prefix, None, "unreadable", error.cause, site)
    if damage := power_cut_damage(places.contents(str(prefix))):
        return Listed(name, prefix, environment, "damaged", "; ".join(damage), site)
    return Listed(name, prefix, environment, *receipts.proof_state(environment, host, site), site)


def _judged(row: Listed, groups: Sequence[Served]) -> Listed:
    reasons = ((group.host.label, group.misfits.get(row.name)) for group in groups)
    if misfits := tuple(f"{label}: {reason}" for label, reason in reasons if reason):
        return replace(row, fits=False, misfits=misfits)
    return replace(row, fits=True) if all(row.name in g.misfits for g in groups) else row


def _disk_use(rows: Sequence[Listed], reached: Sequence[sites.Site]) -> tuple[int, int]:
    """In all, and the user's own. A file that a site holds too costs the user nothing."""
    own, theirs = [Path(registry.home())], [Path(site.home, FOLDER_NAME) for site in reached]
    for row in rows:
        if row.environment:
            (theirs if row.site else own).extend(hidden_folders(row.prefix))
    shared = file_sizes(theirs)
    total = sum((file_sizes(own) | shared).values())
    return total, total - sum(shared.values())
