"""Quick signs that a file or this machine has changed. `run` imports this."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_NVIDIA_CARDS = "/sys/bus/pci/drivers/nvidia"


def stamps_of(paths: "Iterable[str]") -> dict[str, object]:
    """A path may hold `/*`, and then stands for the names that match."""
    return {path: _matches(path) if "/*" in path else _stamp(path) for path in paths}


def _stamp(path: str) -> list[int]:
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode]


def _matches(pattern: str) -> list[object]:
    """The folders that end as `FOLDER/*END` says, or that hold the file of `FOLDER/*/FILE`."""
    folder, _, end = pattern.rpartition("/*")
    try:
        with os.scandir(folder or "/") as entries:
            names = sorted(entry.name for entry in entries if entry.is_dir())
    except OSError:
        names = []
    if end.startswith("/"):
        return [_stamp(pattern), *(n for n in names if os.path.exists(f"{folder}/{n}{end}"))]
    return [_stamp(pattern), *(name for name in names if name.endswith(end))]


def machine_key() -> list[object]:
    """Nodes with the same driver, GPUs and system share their answers."""
    try:
        cards = (name for name in os.listdir(_NVIDIA_CARDS) if ":" in name)
        paths = [
            "/sys/module/nvidia/version",
            *(f"{_NVIDIA_CARDS}/{card}/device" for card in cards),
        ]
        facts = set()
        for path in paths:
            with open(path, "rb") as file:
                facts.add(file.read())
    except OSError:
        return [os.uname().nodename, _stamp("/etc/ld.so.cache")]
    return [sorted(facts), os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")]
