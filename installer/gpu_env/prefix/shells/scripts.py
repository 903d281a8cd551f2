"""The scripts in a prefix, for people without gpu-env.

They find the prefix from their own path, so that every install of one lock has the same bytes.
A script that tcsh sources cannot learn its path, so tcsh has none.
"""

from collections.abc import Collection

from gpu_env.compat.scripts import CHOOSER
from gpu_env.prefix.shells import SHELLS
from gpu_env.prefix.variables import ASSIGNMENTS, DEFAULTS
from gpu_env.store.members import folders_of
from gpu_env.system.templates import fill

CUT_FILE_CHECK = " ".join(map(str.strip, fill(__file__, "cut-files.sh").splitlines()))
"""`sh -c CUT_FILE_CHECK sh PREFIX` says why no job may start there, or prints nothing.

It is `cut_files.power_cut_damage` without Python, and reads the layout of `record.save`.
"""

# Each script's shell, and the word for the folder that it lies in.
_SCRIPTS = {
    "activate.sh": (
        "sh",
        '"$(CDPATH= builtin cd -- "$(dirname -- "${BASH_SOURCE:-$0}")" >/dev/null && pwd)"',
    ),
    "activate.fish": ("fish", "(builtin realpath --no-symlinks -- (dirname -- (status filename)))"),
    "launcher.sh": ("sh", '"$(CDPATH= cd -- "$(dirname -- "$(readlink -f -- "$0")")" && pwd)"'),
}


def prefix_scripts(files: Collection[str]) -> dict[str, str]:
    """By their path in a prefix that holds `files`."""
    held = {".", *files, *folders_of(files)}
    return {name: _script(name, held) for name in ("activate.sh", "activate.fish")}


def launcher(files: Collection[str]) -> str:
    """A script for any POSIX shell that runs its arguments in the prefix that it lies in."""
    return _script("launcher.sh", {".", *files, *folders_of(files)})


def _script(template: str, held: Collection[str]) -> str:
    name, here = _SCRIPTS[template]
    shell = SHELLS[name]
    assignments = [row for row in (*ASSIGNMENTS, *DEFAULTS) if row.applies(held.__contains__)]
    code = shell.activation(here, assignments)
    if CHOOSER in held:
        code += shell.compat()
    refuse = shell.quote(f"({CUT_FILE_CHECK}) | grep . >&2")
    return fill(__file__, template, HERE=here, REFUSE=refuse, ACTIVATION=code.rstrip("\n"))
