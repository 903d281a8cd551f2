"""What `exec` decided for a command, kept while nothing that it depended on changes.

The second `exec` reads only this, so the module must stay quick to import.
"""

import json
import os
from contextlib import suppress
from hashlib import sha256

from gpu_env.activation.stamps import drivers_on_path, stamps_of
from gpu_env.activation.start import Start
from gpu_env.model.prefix_paths import is_path
from gpu_env.prefix.registry import home
from gpu_env.system.native import places
from gpu_env.system.projects import LOCK, PYPROJECT, PYTHON_MANAGERS, SETTINGS, folders_upwards

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

_FORMAT = 1
_VARIABLES = (
    *("GPU_ENV", "HOME", "LD_", "XDG_CONFIG", "XDG_CACHE", "XDG_DATA", "XDG_STATE"),
    *("PYTHON", "PYENV_", "R_LIBS", "R_HOME", "TORCH_HOME", "OCL_ICD_", "OPENCL_"),
    *("VIRTUAL_ENV", "CONDA_", "MAMBA_", "UV_", "POETRY_", "PDM_", "PIPENV_", "HATCH_", "PIXI_"),
)
_MARKS = (SETTINGS, PYPROJECT, LOCK, ".python-version", ".Rprofile")


class Basis:
    """What an answer rests on, beside the options, the variables and the machine."""

    def __init__(
        self, stamps: dict[str, object], words: int | None, is_local: bool, barred: list[str]
    ) -> None:
        self.stamps = stamps
        self.words = words
        """How many of the command's first words. None for all, and that no other follows."""
        self.is_local = is_local
        """Whether on the working folder."""
        self.barred = barred
        """The nodes on which a check has failed, for which it does not hold."""


class Memo:
    def __init__(self, options: "Sequence[str]", command: "Sequence[str]") -> None:
        folders = folders_upwards()
        variables = sorted(pair for pair in os.environ.items() if pair[0].startswith(_VARIABLES))
        marks = [p for f in folders for name in _MARKS if os.path.exists(p := f"{f}/{name}")]
        path = os.environ.get("PATH", os.defpath)
        is_relative = not all(map(os.path.isabs, path.split(os.pathsep)))
        is_local = options or is_relative or "PYTHONPATH" in os.environ
        program = os.path.abspath(command[0]) if is_path(command[0]) else command[0]
        key = [
            _FORMAT,
            __file__,
            list(options),
            program,
            path,
            variables,
            marks,
            places.machine_key(),
        ]
        key += [folders[:1] if is_local else [], ":" in command]  # It parts mpirun's programs.
        key.append([word for word in command if word in PYTHON_MANAGERS])  # As in `python -m uv`.
        self._parts = [key, folders[:1], *command[1:], None]
        self._always = [__file__, *marks, *drivers_on_path()]
        self._may_install = any(map(_is_installer, command))

    def _files(self) -> "Iterator[str]":
        """One for each start of the command, so that `train.py 1` and `train.py 2` share one."""
        digest, folder = sha256(), f"{home()}/exec"
        for part in self._parts:
            digest.update(ascii(part).encode())
            yield f"{folder}/{digest.hexdigest()[:24]}.json"

    def recall(self) -> Start | None:
        # An answer for `python train.py` would also be found for `python -m pip`.
        for path in [] if self._may_install else self._files():
            with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                with open(path, "rb") as file:
                    memo = json.load(file)
                if stamps_of(memo["stamps"]) == memo["stamps"] and not _is_among(memo["barred"]):
                    return Start(
                        memo["prefix"],
                        memo["links"],
                        memo["inside"],
                        memo["warnings"],
                        memo["variables"],
                    )
        return None

    def keep(self, start: Start, basis: Basis) -> None:
        """A home that is full or read-only only makes the next start slower."""
        from pathlib import Path

        from gpu_env.system.files import make_folders, write_text

        memo = {
            "format": _FORMAT,
            "prefix": start.prefix,
            "links": start.links,
            "inside": start.inside_at,
            "warnings": start.warnings,
            "variables": start.variables,
            "barred": basis.barred,
            "stamps": stamps_of(self._always) | basis.stamps,
        }
        is_anywhere = basis.words == 1 and not basis.is_local
        path = Path([*self._files()][0 if is_anywhere else basis.words or -1])
        with suppress(OSError):
            make_folders(path.parent)
            write_text(path, json.dumps(memo))


def _is_installer(word: str) -> bool:
    name = places.program_name(word).rstrip("0123456789.")
    return name in ("pip", "setup.py") or (name.startswith("-") and name.endswith("mpip"))


def _is_among(nodes: list[str]) -> bool:
    if not nodes:
        return False
    from gpu_env.system.machine import node_name

    return node_name() in nodes
