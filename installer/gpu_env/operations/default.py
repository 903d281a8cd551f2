"""Showing and setting the default environment."""

import os
from dataclasses import dataclass
from pathlib import Path

from gpu_env.activation.modules.following import follow
from gpu_env.host.detect import detect_host
from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.reporter import Reporter
from gpu_env.prefix import default_file, locate, record, registry, sites
from gpu_env.prefix.names import link_of, same_place
from gpu_env.prefix.workspace import hold_home
from gpu_env.resolver.fit import misfit
from gpu_env.system.files import delete, write_text


@dataclass(frozen=True)
class Default:
    name: str
    prefix: str
    is_set: bool
    """Otherwise it is the last that was installed."""
    site: str | None
    """The site whose choice it is."""


def current(reporter: Reporter) -> Default:
    prefix, reached = locate.default(), sites.reach()
    environment = record.load(Path(prefix))
    if environment.plan.cuda and (reason := misfit(environment.plan, detect_host())):
        reporter.warn(f"it cannot run on this node: {reason}")
    names = {path: name for name, path in (sites.named(reached) | registry.registered()).items()}
    is_own = bool(default_file.read(registry.home()))
    site = next((site.home for site in reached if site.default == prefix and not is_own), None)
    is_set = is_own or bool(site and default_file.read(site))
    return Default(names.get(prefix, prefix), prefix, is_set, site)


def set_default(reference: str | None, reporter: Reporter) -> None:
    """With None, the last installed is the default again."""
    with hold_home(reporter, sweep=False) as home:
        if not home.writable:
            raise GpuEnvError(
                "cannot change the default",
                cause=str(home.obstacle),
                hint="set GPU_ENV to the environment's name instead",
            )
        file = Path(default_file.path_in(registry.home()))
        if reference is None:
            delete(file)
        else:
            write_text(file, default_file.text_for(_stable(reference)), flush=True)
        follow(reporter)


def _stable(reference: str) -> str:
    """A name where there is one, since that outlasts a move of the home."""
    prefix = locate.usable(locate.locate(reference))
    known = sites.named(sites.reach()) | registry.registered()
    name = next((name for name, path in known.items() if same_place(path, prefix)), prefix)
    if not name.isprintable():
        cause = "its path holds a character that cannot be printed"
        raise InputError(f"cannot make {name!r} the default", cause=cause, hint="set GPU_ENV to it")
    return name if os.sep not in name else prefix


def release(prefix: Path, reporter: Reporter) -> None:
    """Unset the default if it is this prefix, which is being removed."""
    home = registry.home()
    try:
        chosen = default_file.read(home)
    except InputError:
        return
    if chosen and same_place(registry.registered().get(chosen) or link_of(chosen), prefix):
        delete(Path(default_file.path_in(home)))
        reporter.warn(f"{chosen} was the default; set another with `gpu-env default NAME`")
