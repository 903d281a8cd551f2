"""What a linked venv runs as it starts on Windows. `link` copies it there, with what it imports.

It must run on Python 3.8, with the standard library alone.
"""

import os
import sys

from gpu_env.prefix.startup._gpu_env.dlls import is_gpu_env_itself, use_dlls
from gpu_env.system.windows.link_files import contents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def link(
    prefix: str,
    settings: "list[tuple[str, str, str, str]]",
    active: str,
    find_damage: "Callable[[str], tuple[str, str] | None]",
) -> None:
    """An environment that the user has activated wins over the link."""
    if os.environ.get(active) or is_gpu_env_itself():
        return
    root = contents(prefix)
    if not os.path.isfile(os.path.join(root, "gpu-env.json")):
        _say(
            f"warning: this Python is linked to {prefix}, which is gone or closed, so it gets no "
            f'CUDA from there; run `gpu-env link "{sys.prefix}"` again, or `unlink` it'
        )
        return
    damage = find_damage(root)
    if damage:
        _say(
            f"error: this Python is linked to {prefix}, which is damaged\n"
            f"  cause: {damage[0]}\n  hint: {damage[1]}, or `gpu-env unlink` this venv"
        )
        os._exit(1)  # Python would print an exception from a .pth file, and carry on.
    for name, template, needs, gap in settings:
        if os.path.exists(os.path.join(root, needs)):
            value, old = template.format(root), os.environ.get(name, "") if gap else ""
            others = [entry for entry in old.split(gap) if entry != value] if old else []
            os.environ[name] = gap.join([value, *others])
    use_dlls(root)


def _say(text: str) -> None:
    if sys.stderr:  # pythonw.exe has none.
        print(text, file=sys.stderr, flush=True)
