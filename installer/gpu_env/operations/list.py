"""Listing environments, each with the state of its proof."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.activation.uses import Use, uses_of
from gpu_env.checks import receipts
from gpu_env.host.detect import detect_host
from gpu_env.model.environment import Environment
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.prefix_paths import is_environment
from gpu_env.model.reporter import Reporter
from gpu_env.prefix import record, registry, sites
from gpu_env.prefix.cut_files import power_cut_damage
from gpu_env.prefix.generations import is_removed


@dataclass(frozen=True)
class Listed:
    name: str
    prefix: Path
    environment: Environment | None
    state: str
    reason: str
    site: str | None = None
    used_by: tuple[Use, ...] = ()


def list_environments(reporter: Reporter) -> list[Listed]:
    reached = sites.usable(reporter)
    homes = {Path(path): site.home for site in reached for path in site.environments.values()}
    every = sites.named(reached) | registry.registered()
    known = {name: Path(prefix) for name, prefix in every.items() if not is_removed(Path(prefix))}
    active = os.environ.get("GPU_ENV", "")
    if os.sep in active and is_environment(active) and Path(active) not in known.values():
        known[active] = Path(active)
    host = detect_host() if known else None
    rows = []
    for name, prefix in known.items():
        if not host or not is_environment(str(prefix)):
            reason = f"its prefix cannot be reached; if it is gone, run `gpu-env remove {name}`"
            rows.append(Listed(name, prefix, None, "missing", reason))
            continue
        try:
            environment = record.load(prefix)
        except GpuEnvError as error:
            rows.append(Listed(name, prefix, None, "unreadable", error.cause))
        else:
            if damage := power_cut_damage(str(prefix)):
                state, reason = "damaged", "; ".join(damage)
            else:
                state, reason = receipts.proof_state(environment, host)
            rows.append(Listed(name, prefix, environment, state, reason))
    uses = uses_of([row.prefix for row in rows])
    return [
        replace(row, site=homes.get(row.prefix), used_by=tuple(uses[row.prefix])) for row in rows
    ]
