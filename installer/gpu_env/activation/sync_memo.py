"""What the last `sync` of a project said, kept while nothing that it rested on changes.

A `sync` with nothing to do reads only this, so the module must stay quick to import.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from gpu_env.activation.stamps import drivers_on_path, stamps_of
from gpu_env.prefix.registry import home
from gpu_env.system.files import make_folders, write_text
from gpu_env.system.native import places

_FORMAT = 1
_VARIABLES = ("GPU_ENV", "LD_", "CUDA_VISIBLE", "UV_PROJECT", "TORCH_CUDA")


class SyncMemo:
    def __init__(self, project: Path, options: object) -> None:
        variables = sorted(pair for pair in os.environ.items() if pair[0].startswith(_VARIABLES))
        self._key = _digest([_FORMAT, __file__, options, variables, places.machine_key()])
        self._path = Path(home(), "sync", f"{_digest(project)}.json")
        self._always = [__file__, *drivers_on_path()]

    def recall(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            memo = json.loads(self._path.read_bytes())
            if memo["key"] == self._key and stamps_of(memo["stamps"]) == memo["stamps"]:
                return dict(memo["result"])
        return None

    def keep(self, result: dict[str, Any], basis: Iterable[str]) -> None:
        memo = {"key": self._key, "stamps": stamps_of([*self._always, *basis]), "result": result}
        with suppress(OSError):  # The next `sync` is then only slower.
            make_folders(self._path.parent)
            write_text(self._path, json.dumps(memo))

    def forget(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:24]
