"""Files that a power cut left shorter than their record says.

Nothing is remembered between calls, so the answer holds on any node and for a read-only prefix.
`run` imports this module, and `link` copies it into a venv: it must run on Python 3.6, and import
next to nothing. `shells/templates/cut-files.sh` does the same in sh.
"""

import os
import sys

_RECORD = "gpu-env.json"
INSTALL_AGAIN = "run its `gpu-env install` command again"
_BACKSLASH = ord("\\")  # A number is found in bytes far sooner than other bytes are.


def power_cut_damage(prefix: str) -> "tuple[str, str] | None":
    """The cause and the next step in words, if no job may start in this prefix."""
    path = cut_file(prefix)
    if path is None:
        return None
    if path == _RECORD:
        return cut_cause(path), INSTALL_AGAIN
    import shlex

    word = f'"{prefix}"' if sys.platform == "win32" else shlex.quote(prefix)
    return cut_cause(path), f"run `gpu-env verify --repair --env {word}`"


def cut_file(prefix: str) -> "str | None":
    # Where an install switches the prefix meanwhile, record and files stay of one generation.
    record = os.path.realpath(os.path.join(prefix, _RECORD))
    try:
        sizes = _recorded_sizes(record)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return _RECORD
    if sys.platform == "win32":
        return _first_cut(sizes, os.fsencode(os.path.dirname(record) + "/"), None)
    folder = os.open(os.path.dirname(record), os.O_PATH)  # Quicker than a long path for each.
    try:
        return _first_cut(sizes, b"", folder)
    finally:
        os.close(folder)


def _first_cut(
    sizes: "list[tuple[bytes, int]]", start: bytes, folder: "int | None"
) -> "str | None":
    for path, size in sizes:
        try:
            found = os.stat(start + path, dir_fd=folder).st_size
        except (OSError, ValueError):
            continue
        if found < size:
            return os.fsdecode(path)
    return None


def cut_cause(path: str) -> str:
    return f"its {path} is empty or cut short, as after a power cut during an install"


def _recorded_sizes(record: str) -> "list[tuple[bytes, int]]":
    with open(record, "rb", buffering=1 << 16) as file:
        # Six lines a file, as `record.save` lays it out. Importing json would cost more than the
        # whole check, and holding the whole text a quarter as much.
        sizes = []
        if b' "files": {\n' in file:
            for head, _, size, _, _, end in zip(*[file] * 6):  # noqa: B905
                if size[:11] != b'   "size": ' or _BACKSLASH in head:
                    break
                sizes.append((head[3:-5], int(size[11:-2])))
                if end == b"  }\n" and file.read().endswith(b"}\n}\n"):
                    return sizes
        file.seek(0)
        import json

        files = json.loads(file.read().decode()).get("files", {})
    return [(os.fsencode(path), int(row["size"])) for path, row in files.items()]
