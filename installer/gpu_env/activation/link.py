"""`link` and `unlink`: make a venv use an environment with no activation."""

import os
import re
from contextlib import suppress
from importlib import resources
from pathlib import Path

from gpu_env.activation import owned
from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.prefix_paths import ACTIVE
from gpu_env.model.reporter import Reporter
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.prefix import use_records
from gpu_env.prefix.locate import usable
from gpu_env.prefix.startup_files import MODULES
from gpu_env.prefix.variables import ASSIGNMENTS, DEFAULTS, SPARE, spare_startup
from gpu_env.programs.python import prefix_in_hook
from gpu_env.system.commands import run_program
from gpu_env.system.files import decode, delete, delete_leftovers, read_start
from gpu_env.system.native import places
from gpu_env.system.venvs import is_venv, site_folders

_HOOK = "_gpu_env_link"
_STARTER = "gpu_env_link.pth"
_SHARED = [
    *(f"prefix/startup/_gpu_env/{name}.py" for name in MODULES[SYSTEM]),
    "prefix/cut_files.py",
]
_IMPORT_OF_OURS = re.compile(r"^ *from (?:\.|gpu_env).*\n", re.MULTILINE)
_START_SECONDS = 60
_MAX_HOOK = 1_000_000
_QUIET = Reporter()


def link(venv: Path, prefix: str, reporter: Reporter = _QUIET) -> list[Path]:
    """Returns the files written."""
    files = _files(venv, usable(prefix))
    owned.write_all(files)
    use_records.record(use_records.VENV, venv, [prefix], reporter)
    try:
        _start(venv)
    except GpuEnvError:
        unlink(venv)
        raise
    return list(files)


def _linux_hook(prefix: str) -> tuple[list[str], str]:
    """Its own sources, and the arguments of its `link`."""
    assignments = [
        (s.variable, s.value(prefix), s.needs, s.separator, s.unless) for s in ASSIGNMENTS
    ]
    if spare := spare_startup(prefix):
        assignments.append((SPARE.variable, spare, SPARE.needs, SPARE.separator, SPARE.unless))
    defaults = [(row.variable, row.default, row.needs) for row in DEFAULTS]
    data = f"{prefix!a}, {assignments!a}, {defaults!a}, {ACTIVE!a}"
    sources = ["compat/choice.py", "activation/hook.py"]
    return sources, f"{data}, power_cut_damage, use_in_this_process"


def _windows_hook(prefix: str) -> tuple[list[str], str]:
    assignments = [(s.variable, s.template, s.needs, s.separator) for s in ASSIGNMENTS]
    sources = ["system/windows/link_files.py", "activation/windows_hook.py"]
    return sources, f"{prefix!a}, {assignments!a}, {ACTIVE!a}, power_cut_damage"


def _files(venv: Path, prefix: str) -> dict[Path, str]:
    own, arguments = {LINUX: _linux_hook, WINDOWS: _windows_hook}[SYSTEM](prefix)
    parts = (resources.files("gpu_env") / part for part in (*_SHARED, *own))
    source = _IMPORT_OF_OURS.sub("", "\n\n".join(part.read_text("utf-8") for part in parts))
    call = f"link({arguments})"
    # The call is in the module, since Python may run a .pth file twice but imports only once.
    hook = f"# {owned.STAMP}\n{source}\n\n{call}\n"
    files = {}
    for site_dir in _site_dirs(venv):
        files[site_dir / f"{_HOOK}.py"] = hook
        files[site_dir / _STARTER] = f"# {owned.STAMP}\nimport {_HOOK}\n"
    return files


def unlink(venv: Path) -> list[Path]:
    """Returns the files removed."""
    # The starter goes first, so that Python never meets it without the hook.
    paths = [site_dir / name for site_dir in _site_dirs(venv) for name in (_STARTER, f"{_HOOK}.py")]
    ours = [path for path in paths if owned.is_ours(path)]
    for path in ours:
        delete(path)
        _forget_byte_code(path)
    for path in paths:
        delete_leftovers(path)
    use_records.record(use_records.VENV, venv, [], _QUIET)
    return ours


def linked_prefixes(venv: Path) -> set[str]:
    """Raises OSError where the venv is closed to us, and so may be linked."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(venv / "lib"):
            if name.startswith("python3") and (venv / "lib" / name).is_dir():
                os.stat(venv / "lib" / name / "site-packages")
    prefixes = set()
    for site_dir in map(Path, site_folders(str(venv))):
        with suppress(FileNotFoundError):
            (site_dir / _STARTER).stat()
            hook = decode(read_start(site_dir / f"{_HOOK}.py", _MAX_HOOK, wait=False))
            if prefix := prefix_in_hook(hook):
                prefixes.add(prefix)
    return prefixes


def _site_dirs(venv: Path) -> list[Path]:
    site_dirs = site_folders(str(venv))
    if site_dirs and is_venv(str(venv)):
        return list(map(Path, site_dirs))
    raise InputError(
        f"{venv} is not a Python 3 venv or conda environment",
        cause="it needs a site-packages folder, and pyvenv.cfg or conda-meta"
        if venv.exists()
        else "there is no such folder",
        hint=f"name the folder that holds {places.python_of('')}, such as .venv",
    )


def _forget_byte_code(source: Path) -> None:
    for path in source.parent.glob(f"__pycache__/{source.stem}.*.pyc"):
        delete(path)


def _start(venv: Path) -> None:
    """Prove that the venv starts with the hook, which also compiles it."""
    for site_dir in _site_dirs(venv):
        # Python takes byte code as fresh if the source has the same size and the same second.
        _forget_byte_code(site_dir / f"{_HOOK}.py")
    python = os.path.abspath(places.python_of(venv))
    code = f"import sys; sys.modules[{_HOOK!r}]"
    done = run_program([python, "-I", "-c", code], _START_SECONDS)
    if done.code != 0:
        raise GpuEnvError(
            f"cannot link {venv}",
            cause=f"its Python did not start with our hook: {done.err.strip()[-400:]}",
            hint=f"check that {python} runs, is Python 3.6 or newer, and has ctypes",
        )
