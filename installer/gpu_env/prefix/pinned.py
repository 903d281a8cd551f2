"""Whether an environment holds what its pins say, which its own record cannot vouch for."""

from contextlib import suppress
from pathlib import Path

from gpu_env.model.environment import Environment
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.plan import Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.model.table import NewerFormat
from gpu_env.prefix import registry
from gpu_env.prefix.damage import inspect
from gpu_env.prefix.foreign import added_files
from gpu_env.prefix.generations import hidden_folders
from gpu_env.prefix.wiring import design
from gpu_env.prefix.workspace import site_stores
from gpu_env.store.entries import Store
from gpu_env.store.pins import is_false, listing_digest


def false_pins(environment: Environment) -> list[Wheel]:
    """Those behind which a lock or a site is known to have put other files."""
    stores = list(map(Store, (Path(registry.home()), *hidden_folders(environment.prefix))))
    found = []
    for wheel in environment.plan.packages:
        with suppress(NewerFormat):
            if is_false(wheel) or any(store.contradicts(wheel) for store in stores):
                found.append(wheel)
    return found


def site_has_pinned_bytes(environment: Environment) -> bool:
    """Hashes a site's environment against the listings whose digests are pinned."""
    plan = environment.plan
    if any(is_false(w) or not (w.is_wheel or listing_digest(w)) for w in plan.wheels):
        return False
    try:
        entries = {
            wheel.payload: entry
            for store in site_stores(Reporter())
            for wheel in plan.wheels
            if (entry := store.listed(wheel)) and not store.contradicts(wheel)
        }
        if len(entries) < len({wheel.payload for wheel in plan.wheels}):
            return False
        pinned, _ = design(environment.name, environment.prefix, plan, entries)
    except GpuEnvError:
        return False

    def hashes(of: Environment) -> dict[str, str]:
        return {path: file.sha256 for path, file in of.files.items() if path not in pinned.texts}

    if (hashes(environment), environment.links) != (hashes(pinned), pinned.links):
        return False
    return not (added_files(environment) or inspect(environment, deep=True))
