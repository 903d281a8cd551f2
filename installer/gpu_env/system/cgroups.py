"""The limits that a job, a container or a login session has through its control groups."""

from contextlib import suppress
from pathlib import Path

# By controller, the files of version 2 and of version 1. A second number divides the first.
_FILES = {
    "cpu": (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]),
    "memory": (["memory.max"], ["memory.high"], ["memory.limit_in_bytes"]),
    "pids": (["pids.max"],),
}


def limit(controller: str, root: Path = Path("/")) -> float:
    """Cores, bytes or tasks: the least that this process's group or one above it allows."""
    amounts = [float("inf")]
    for folder in _groups(controller, root):
        for names in _FILES[controller]:
            with suppress(OSError, ValueError):  # No such file, or the word `max`.
                amount, *period = map(
                    int, " ".join((folder / n).read_text() for n in names).split()
                )
                if amount > 0:
                    amounts.append(amount / period[0] if period else amount)
    return min(amounts)


def _groups(controller: str, root: Path) -> list[Path]:
    """A container may show its own group as the top, under the path that the host has for it."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
    folders = []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, own = root / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
            folders += [top / group for group in (own, *own.parents)]
    return folders
