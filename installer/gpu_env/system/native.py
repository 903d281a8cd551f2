"""All that differs between operating systems, chosen once. Both sides have the same modules.

Each is imported when it is named, since `run` can afford only `handover`, `owners` and `places`.
"""

import sys

from gpu_env.model.systems import LINUX, SYSTEM

TYPE_CHECKING = False
if TYPE_CHECKING:
    if sys.platform == "win32":
        from gpu_env.system.windows import (
            filing,
            handover,
            hardware,
            loader,
            mounts,
            neighbours,
            owners,
            places,
            processes,
            running,
        )
    else:
        from gpu_env.system.posix import (
            filing,
            handover,
            hardware,
            loader,
            mounts,
            neighbours,
            owners,
            places,
            processes,
            running,
        )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        module = f"gpu_env.system.{'posix' if SYSTEM == LINUX else 'windows'}.{name}"
        __import__(module)
        return sys.modules[module]


__all__ = [
    "filing",
    "handover",
    "hardware",
    "loader",
    "mounts",
    "neighbours",
    "owners",
    "places",
    "processes",
    "running",
]
