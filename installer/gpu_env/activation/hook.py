"""What a linked venv runs as it starts. `link` copies it there, with the modules that it imports.

It must run on Python 3.6, with the standard library alone.
"""

import os
import sys

from gpu_env.prefix.startup._gpu_env.libraries import Libraries
from gpu_env.prefix.startup._gpu_env.own import library_folders, own_first, without_own
from gpu_env.prefix.startup._gpu_env.start import is_gpu_env, set_environ

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def link(
    prefix: str,
    settings: "list[tuple[str, str, str, str, str]]",
    defaults: "list[tuple[str, str, str]]",
    active: str,
    find_damage: "Callable[[str], tuple[str, str] | None]",
    use_compat: "Callable[[str], str | None]",
) -> None:
    """Runs as the venv starts. An environment that the user has activated wins over the link."""
    if os.environ.get(active) or is_gpu_env():
        return
    if not os.access(prefix + "/gpu-env.json", os.R_OK):
        from shlex import quote

        sys.stderr.write(
            f"warning: this Python is linked to {prefix}, which is gone or closed, so it gets no "
            f"CUDA from there; run `gpu-env link {quote(sys.prefix)}` again, or `unlink` it\n"
        )
        return
    damage = find_damage(prefix)
    if damage:
        sys.stderr.write(
            f"error: this Python is linked to {prefix}, which is damaged\n"
            f"  cause: {damage[0]}\n  hint: {damage[1]}, or `gpu-env unlink` this venv\n"
        )
        sys.stderr.flush()
        os._exit(1)  # Python would print an exception from a .pth file, and carry on.
    if os.access(prefix + "/lib", os.R_OK):
        os.open(prefix + "/lib", os.O_RDONLY)  # Left open, so that `gpu-env remove` sees this job.
    set_environ(without_own(os.environ))
    wanted: dict[tuple[str, str], list[str]] = {}
    for name, value, needs, gap, unless in settings:
        is_ruled_out = unless and os.path.exists(prefix + "/" + unless)
        if os.path.exists(prefix + "/" + needs) and not is_ruled_out:
            wanted.setdefault((name, gap), []).insert(0, value)
    for (name, gap), values in wanted.items():
        value = gap.join(values)
        old = os.environ.get(name, "") if gap else ""
        if not (old + gap).startswith(value + gap):
            os.environ[name] = value + gap + old if old else value
    for name, value, needs in defaults:
        if os.path.exists(prefix + "/" + needs) and not os.environ.get(name):
            os.environ[name] = value
    if os.path.isdir(prefix + "/compat/lib"):
        warning = use_compat(prefix)
        if warning:
            sys.stderr.write(f"warning: {warning}\n")
    set_environ(own_first(os.environ, library_folders(sys.path)))  # For its children.
    Libraries(prefix, sys.prefix).watch()
