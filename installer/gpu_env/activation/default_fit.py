"""Whether the default environment can run on this node.

`run` asks at each start, so the answer is kept until the node or the environment changes, and
this module must stay quick to import.
"""

import os
from zlib import crc32

from gpu_env.activation.stamps import drivers_on_path, stamps_of
from gpu_env.model.prefix_paths import RECORD
from gpu_env.system.native import places
from gpu_env.system.prefixes import inside

_FORMAT = 1
_SIGNS_OF_A_DRIVER = ("/sys/module/nvidia", "/dev/nvidiactl", "/dev/dxg")


def warning_for(reference: str | None, prefix: str) -> str | None:
    """`prefix` is what `reference` led to. One that was named is the user's own choice."""
    if reference or os.environ.get("GPU_ENV"):
        return None
    drivers = list(filter(os.path.exists, drivers_on_path()))
    if not (drivers or any(map(os.path.exists, _SIGNS_OF_A_DRIVER))):
        return None
    key = ascii([_FORMAT, places.machine_key(), stamps_of([inside(prefix, RECORD), *drivers])])
    path = f"{places.cache_folder()}/fit/{crc32(key.encode()):08x}"
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            kept_key, _, warning = file.read().partition("\n")
    except OSError:
        kept_key = warning = ""
    return (warning if kept_key == key else _judge(prefix, key, path)) or None


def _judge(prefix: str, key: str, path: str) -> str:
    from contextlib import suppress
    from pathlib import Path

    from gpu_env.host.detect import detect_host
    from gpu_env.prefix.record import load
    from gpu_env.resolver.fit import misfit
    from gpu_env.system.files import make_folders, write_text

    environment, warning = load(Path(prefix)), ""
    if environment.plan.cuda and (reason := misfit(environment.plan, detect_host())):
        warning = (
            f"the default environment, {environment.name}, cannot run on this node: {reason}; "
            "`--env auto` takes one that fits"
        )
    with suppress(OSError):
        make_folders(Path(path).parent)
        write_text(Path(path), f"{key}\n{warning}")
    return warning
