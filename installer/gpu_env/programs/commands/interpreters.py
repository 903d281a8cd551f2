"""Ask Python and R where their packages are."""

import os
import re
from collections.abc import Iterable, Mapping
from glob import escape, glob

from gpu_env.model.errors import GpuEnvError
from gpu_env.model.prefix_paths import is_inside
from gpu_env.system.commands import run_program
from gpu_env.system.native import places
from gpu_env.system.venvs import is_venv

_MARK = "gpu-env:"
_ASK_PYTHON = (
    "import os, site, sys; user = [site.USER_SITE] if site.ENABLE_USER_SITE else []; "
    f"text = ''.join('\\n{_MARK}' + p for p in sys.path + user if p); "
    # Not in the code page of a pipe, which lacks most letters. Python 2 has bytes already.
    "os.write(1, getattr(os, 'fsencode', str)(text))"
)
_R_USER = "file.path(path.expand(Sys.getenv('R_LIBS_USER')), '*')"
_R_FOLDERS = f"c(.libPaths(), Sys.getenv('TORCH_HOME'), {_R_USER})"
_ASK_R = f"cat(paste0('\\n{_MARK}', {_R_FOLDERS}), sep = '')"
_SECONDS = 120


def python_folders(interpreter: str, environ: Mapping[str, str]) -> list[str]:
    """Its venv, and any other folder of packages that it sees."""
    return package_folders(places.root_of(interpreter), python_path(interpreter, environ))


def python_path(interpreter: str, environ: Mapping[str, str], cwd: str | None = None) -> list[str]:
    """The folders that it searches, or would search if they existed."""
    return _ask([interpreter, "-c", _ASK_PYTHON], environ, cwd)


def package_folders(root: str, searched: Iterable[str]) -> list[str]:
    own = [root] if is_venv(root) else []
    folders = map(os.path.realpath, searched)
    others = (folder for folder in folders if not (own and is_inside(folder, root)))
    return [*own, *dict.fromkeys(filter(_holds_packages, others))]


def _holds_packages(folder: str) -> bool:
    return os.path.isdir(folder) and (
        folder.endswith(places.SITE_NAMES) or bool(glob(f"{escape(folder)}/*.dist-info"))
    )


def signs_of_packages(searched: Iterable[str]) -> list[str]:
    """What changes when packages arrive. A program may write its results on PYTHONPATH."""
    return [
        path if path.endswith(places.SITE_NAMES) else f"{path}/*.dist-info" for path in searched
    ]


def r_folders(rscript: str, environ: Mapping[str, str]) -> list[str]:
    return list(filter(os.path.isdir, r_path(rscript, environ)))


def r_path(rscript: str, environ: Mapping[str, str], cwd: str | None = None) -> list[str]:
    """The folders that it searches, and a pattern for the user's first packages."""
    return list(dict.fromkeys(_ask([rscript, "-e", _ASK_R], environ, cwd)))


def _ask(command: list[str], environ: Mapping[str, str], cwd: str | None) -> list[str]:
    done = run_program(command, _SECONDS, env=environ, cwd=cwd)
    if done.code != 0:
        raise GpuEnvError(
            f"cannot ask {command[0]} where its packages are",
            cause=done.err.strip()[-400:] or f"it failed, or gave no answer in {_SECONDS} s",
            hint="check that it starts without gpu-env",
        )
    return re.findall(f"(?m)^{_MARK}([^\\r\\n]+)", done.out)
