"""What the system says of the machine, and of what this process may take of it."""

import os
import sysconfig


def platform() -> str:
    """That of this Python, since it can load no library of another."""
    processor = sysconfig.get_platform().removeprefix("win-")
    return f"windows-{processor.replace('amd64', 'x86_64')}"


def glibc() -> str | None:
    return None


def usable_cores() -> int:
    return os.cpu_count() or 1


def limit(name: str) -> float:
    return float("inf")


def tune_heap(option: int, value: int) -> None:
    pass
