"""Where things lie, and how links lead to them. `run` imports this, so it must stay quick."""

import os

from gpu_env.model.prefix_paths import HIDDEN_SUFFIX
from gpu_env.system.windows.link_files import contents as contents
from gpu_env.system.windows.link_files import read_link as read_link

SCRIPTS = "Scripts"
SITE_NAMES = ("site-packages",)
_DEVICE = r"(?i:(?<![^\\/])(con|prn|aux|nul|com\d|lpt\d)(?![^\\/.]))"
_DROPPED_ENDING = r"[ .](?![^\\/])"
FORBIDDEN = rf'[;$"`%^=<>|?*\x00-\x1f]|{_DEVICE}|{_DROPPED_ENDING}'
NOT_IN_A_MEMBER = rf'[\\:<>"|?*]|{_DEVICE}|{_DROPPED_ENDING}'
SHARED_SETTINGS: tuple[str, ...] = ()
PROGRAM_ENDINGS = (".com", ".exe", ".bat", ".cmd")


def data_folder() -> str:
    local = os.environ.get("LOCALAPPDATA", "")
    return os.path.join(
        local if os.path.isabs(local) else os.path.expanduser(r"~\AppData\Local"), "gpu-env"
    )


def cache_folder() -> str:
    return os.path.join(data_folder(), "cache")


def state_folder() -> str:
    return os.path.join(data_folder(), "state")


def named_prefix(path: str) -> str:
    """An environment in the home is a real folder, and any other has a link."""
    return path if os.path.isfile(os.path.join(path, HIDDEN_SUFFIX, "current")) else read_link(path)


def in_ascii(path: str) -> str:
    """By the short names of its other folders, where the drive keeps such names."""
    import ctypes

    from gpu_env.system.windows import api

    parent, name = os.path.split(path)
    if path.isascii() or not name:
        return path
    short = ctypes.create_unicode_buffer(api.LONGEST_PATH)
    if not name.isascii() and api.call("GetShortPathNameW", path, short, len(short)):
        name = os.path.basename(short.value)
    return os.path.join(in_ascii(parent), name)


def prefix_of(folder: str) -> str:
    hidden, name = os.path.split(os.path.realpath(folder) if "~" in folder else folder)
    is_generation = name.startswith("gen-") and os.path.basename(hidden) == HIDDEN_SUFFIX
    return os.path.dirname(hidden) if is_generation else folder


def program_name(path: str) -> str:
    name = os.path.basename(path).lower()
    return name[:-4] if name.endswith(PROGRAM_ENDINGS) else name


def python_of(venv: str | os.PathLike[str]) -> str:
    """conda keeps it at the top."""
    is_conda = os.path.isdir(os.path.join(venv, "conda-meta"))
    return os.path.join(venv, "" if is_conda else SCRIPTS, "python.exe")


def root_of(python: str) -> str:
    folder = os.path.realpath(os.path.dirname(python))
    return os.path.dirname(folder) if os.path.basename(folder).title() == SCRIPTS else folder


def spellings(program: str) -> list[str]:
    is_whole = program.lower().endswith(PROGRAM_ENDINGS)
    return [program] if is_whole else [program + ending for ending in PROGRAM_ENDINGS]


def site_candidates(root: str) -> list[str]:
    return [os.path.join(root, "Lib", "site-packages")]


def machine_key() -> list[object]:
    """The driver's own file is stamped with the others on PATH."""
    return [os.environ.get("COMPUTERNAME")]
