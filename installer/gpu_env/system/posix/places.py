"""Where things lie, and how links lead to them. `run` imports this, so it must stay quick."""

import os

SCRIPTS = "bin"
"""A venv's folder of programs."""
SITE_NAMES = ("site-packages", "dist-packages")
FORBIDDEN = r'[:;$"\\\x00-\x1f]'
"""What search paths and flags cannot carry."""
NOT_IN_A_MEMBER = r"\\"
SHARED_SETTINGS: tuple[str, ...] = ("/etc",)
"""Where tools look for the machine's settings, beside the folders that platformdirs knows."""
_NVIDIA_CARDS = "/sys/bus/pci/drivers/nvidia"


def data_folder() -> str:
    # platformdirs gives the same folder, but importing it would double the start-up of `run`.
    data = os.environ.get("XDG_DATA_HOME", "")
    return os.path.join(
        data if os.path.isabs(data) else os.path.expanduser("~/.local/share"), "gpu-env"
    )


def cache_folder() -> str:
    return os.path.join(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpu-env"
    )


def state_folder() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "gpu-env")


def read_link(path: str | os.PathLike[str]) -> str:
    """Raises OSError for anything else."""
    return os.readlink(path)


def named_prefix(path: str) -> str:
    """The prefix that an entry of a home's `envs` stands for. Raises OSError for a stray one."""
    target = os.readlink(path)
    return target if os.path.isabs(target) else path


def contents(prefix: str) -> str:
    """The folder through which programs reach a prefix's files."""
    return prefix


def in_ascii(path: str) -> str:
    """Another name for it, for a shell that may misread other letters. Here none does."""
    return path


def prefix_of(folder: str) -> str:
    """The reverse of `contents`."""
    return folder


def program_name(path: str) -> str:
    return os.path.basename(path)


def python_of(venv: str | os.PathLike[str]) -> str:
    return os.path.join(venv, SCRIPTS, "python")


def root_of(python: str) -> str:
    """The reverse of `python_of`."""
    return os.path.dirname(os.path.realpath(os.path.dirname(python)))


def spellings(program: str) -> list[str]:
    """The files that a program's name may stand for."""
    return [program]


def site_candidates(root: str) -> list[str]:
    return [
        f"{root}/{lib}/{version}/{name}"
        for lib in ("lib", "lib64")
        for version in _names_in(f"{root}/{lib}")
        if version.startswith(("python3", "pypy3"))
        for name in SITE_NAMES
    ]


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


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
        return [os.uname().nodename, _changed_at("/etc/ld.so.cache")]
    return [sorted(facts), os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")]


def _changed_at(path: str) -> int | None:
    return os.stat(path).st_ctime_ns if os.path.exists(path) else None
