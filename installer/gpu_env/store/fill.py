"""Getting wheels into the store: from a venv or uv's cache, a wheelhouse or an index."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from gpu_env.fetch.fetcher import Fetcher
from gpu_env.fetch.spool import Spool
from gpu_env.model.errors import FetchError
from gpu_env.model.plan import Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.store import local_copies, space
from gpu_env.store.entries import Entry, Store
from gpu_env.store.from_venv import Mismatch, adopt, installed_wheels
from gpu_env.store.unpack import Unsound, unpack


def fill(
    store: Store, wheels: Sequence[Wheel], sources: Sources, reporter: Reporter, *, at_once: int
) -> tuple[dict[str, Entry], int]:
    """Returns the new entries by payload digest, and the bytes downloaded."""
    fetcher = Fetcher(sources, store.spools, reporter)
    venvs = [installed_wheels(folder) for folder in sources.adopt]
    for folder, venv in zip(sources.adopt, venvs, strict=True):
        if venv.keys().isdisjoint(canonicalize_name(wheel.name) for wheel in wheels):
            reporter.warn(f"nothing to adopt in {folder}: it has none of the wheels still needed")
    entries: dict[str, Entry] = {}
    # Unpacking a local wheel is no slower than copying its files.
    local = [wheel for wheel in wheels if space.is_in_a_wheelhouse(wheel, sources)]
    near = local_copies.copies([wheel for wheel in wheels if wheel not in local], sources)

    def from_spool(spool: Spool) -> None:
        try:
            entries[spool.wheel.payload] = store.add(spool.wheel, partial(unpack, spool))
        except Unsound:
            store.drop_spools([spool.wheel])
            raise

    def from_installed(wheel: Wheel, info: Path) -> None:
        entries[wheel.payload] = store.add(wheel, partial(adopt, info, wheel, stop=fetcher.stop))

    def from_nearby(wheel: Wheel, copies: local_copies.Copies) -> str | None:
        for info, place in copies.get(wheel, {}).items():
            try:
                from_installed(wheel, info)
            except (Mismatch, FileNotFoundError, PermissionError) as why:
                reporter.note(f"  {wheel.name} in {place} is passed over: {why}")
            else:
                return f"from {place}"
        return None

    def obtain(wheel: Wheel) -> str:
        refusals = []
        infos = (venv.get(canonicalize_name(wheel.name)) for venv in venvs if wheel.is_wheel)
        for info in filter(None, infos):
            try:
                from_installed(wheel, info)
            except Mismatch as mismatch:
                refusals.append(f"{wheel.name} in {info.parent} was not adopted: {mismatch}")
                reporter.warn(refusals[-1])
            else:
                return "adopted"
        if how := from_nearby(wheel, near):
            return how
        try:
            return fetcher.obtain(wheel, from_spool)
        except FetchError as error:
            # The pinned file itself has shown that the pin's digest is of other files.
            may_copy = wheel in local and not isinstance(error, Unsound)
            if may_copy and (how := from_nearby(wheel, local_copies.copies([wheel], sources))):
                reporter.warn(f"{error.message}: {error.cause}")
                return how
            error.cause = "; ".join([*refusals, error.cause])
            raise

    fetcher.each(wheels, obtain, at_once)
    return entries, fetcher.downloaded_bytes
