"""Filling a wheelhouse."""

from contextlib import suppress
from pathlib import Path

from gpu_env.fetch.fetcher import Fetcher
from gpu_env.fetch.spool import CHUNK, Spool
from gpu_env.model.plan import Plan, Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.store import space
from gpu_env.store.integrity import sha256_of
from gpu_env.system.disk import allocated
from gpu_env.system.files import delete, make_folders, move, remove_if_empty
from gpu_env.system.locking import locked
from gpu_env.system.native import filing


def download(plan: Plan, folder: Path, sources: Sources, reporter: Reporter) -> int:
    """Put the plan's wheels in `folder`, each by one rename. Returns the bytes downloaded."""
    spools = folder / ".gpu-env-partial"
    fetcher = Fetcher(sources, spools, reporter)

    def keep(spool: Spool) -> None:
        spool.verify()
        staged = spools / f"{spool.wheel.sha256}.part"
        if spool.path != staged:
            with staged.open("wb") as copy:
                for offset in range(0, spool.wheel.size, CHUNK):
                    copy.write(spool.read(offset, CHUNK))
        filing.set_mode(staged, 0o644)
        move(staged, folder / spool.wheel.filename)
        delete(staged.with_suffix(".journal"))

    def obtain(wheel: Wheel) -> str:
        path = folder / wheel.filename
        if path.is_file():
            if sha256_of(path) == wheel.sha256:
                return "already there"
            reporter.warn(f"{path} is not the pinned file; fetching it again")
        return fetcher.obtain(wheel, keep)

    def to_come(wheel: Wheel) -> int:
        path = folder / wheel.filename
        if path.is_file() and path.stat().st_size == wheel.size:
            return 0
        return wheel.size - allocated(spools / f"{wheel.sha256}.part")

    make_folders(folder)
    with locked(spools / "lock", reporter):
        try:
            space.require(folder, sum(map(to_come, plan.packages)))
            fetcher.each(plan.packages, obtain, space.WHEELS_AT_ONCE)
        finally:
            if not any(spools.glob("*.part")):
                for path in sorted(spools.iterdir(), key=lambda path: path.stem == "lock"):
                    with suppress(PermissionError):  # On Windows, the lock goes as it is released.
                        path.unlink()
    remove_if_empty(spools)
    return fetcher.downloaded_bytes
