"""The prefix in which a job starts. `run` imports this, so `sites` is imported only at need."""

import os

from gpu_env.model.errors import GpuEnvError, InputError, our_command
from gpu_env.model.prefix_paths import RECORD, is_path
from gpu_env.prefix import default_file
from gpu_env.prefix.cut_files import INSTALL_AGAIN, cut_cause, cut_file
from gpu_env.prefix.project_environment import project_environment
from gpu_env.prefix.registry import (
    NEVER_DEFAULT,
    as_registered,
    home,
    links_in,
    names_folder,
    never_finished,
    registered,
)
from gpu_env.system.native import places
from gpu_env.system.prefixes import is_environment


def default() -> str:
    """The one that is set, or else the last installed, or else a site's.

    If that cannot be reached, another must not take its place.
    """
    if chosen := default_file.read(home()):
        try:
            return locate(chosen)
        except InputError as error:
            hint = our_command("default", "--unset", when="set another with `gpu-env default`, or")
            message = f"cannot reach the default environment, {chosen}"
            raise InputError(message, cause=error.cause, hint=hint) from error
    links = links_in(names_folder())
    for _, name, prefix in (link for link in reversed(links) if link[0] != NEVER_DEFAULT):
        if is_environment(prefix):
            return prefix
        if not never_finished(prefix):
            raise InputError(
                f"cannot reach the default environment, {name}",
                cause=f"{prefix} holds no readable {RECORD}",
                hint=our_command(
                    "remove",
                    name,
                    when="mount its file system, or choose another with --env; "
                    "if it is gone for good,",
                ),
            )
    from gpu_env.prefix import sites

    for site in sites.reach():
        if trouble := site.trouble or site.lost_default:
            hint = our_command("install", when="try again when it is back, or for one of your own,")
            raise InputError("cannot reach the default environment", cause=trouble, hint=hint)
        if site.default:
            return site.default
    if names := [name for time, name, _ in links if time == NEVER_DEFAULT]:
        raise InputError(
            "there is no default environment",
            cause=f"only `exec` and `sync` have installed here: {', '.join(names)}",
            hint=our_command("install", when="name one with --env, or"),
        )
    raise InputError(
        "no environment is installed",
        cause=f"there is none in {home()}",
        hint=our_command("install", rest="or name a shared one with --env PREFIX"),
    )


def is_auto(reference: str | None) -> bool:
    return (os.environ.get("GPU_ENV") if reference is None else reference) == "auto"


def locate(reference: str | None) -> str:
    """The stable prefix for a name or a path. Else $GPU_ENV, the project's, or the default."""
    if reference == "":
        raise InputError(
            "the environment's name is empty",
            cause="an unset shell variable often leaves it so",
            hint="give a name or a prefix, or leave out --env to use the default",
        )
    chosen = reference or os.environ.get("GPU_ENV")
    if not chosen:
        return project_environment(home()) or default()
    chosen = as_registered(chosen)
    known = {} if is_path(chosen) else registered()
    path = known.get(chosen) or places.prefix_of(os.path.abspath(os.path.expanduser(chosen)))
    is_exact = chosen in known or is_path(chosen)
    if is_exact and is_environment(path):
        return path
    others = list(registered())
    troubles: list[str] = []
    if not (is_exact or chosen == "auto"):
        from gpu_env.prefix import sites

        for site in sites.reach():
            if chosen in site.environments:
                return site.environments[chosen]
            others += site.environments
            troubles += filter(None, [site.trouble])
        # A folder comes last, since any checkout can hold one of this name.
        if is_environment(path):
            if not troubles:
                return path
            troubles.append(f"for the folder, write ./{chosen}")
    if is_exact:
        cause = f"{path} holds no readable {RECORD}"
    elif chosen == "auto":
        cause = "only run, activate, smoke and fleet can choose an environment on each node"
    else:
        cause = "; ".join(["none has that name", *troubles])
    others = [name for name in dict.fromkeys(others) if name != chosen]
    raise InputError(
        f"no environment {chosen}" + ("" if reference else ", which GPU_ENV names"),
        cause=cause,
        hint=f"choose one of {', '.join(others)}" if others else our_command("install"),
    )


def usable(prefix: str) -> str:
    """Refuses a prefix that no job may start in."""
    if not (path := cut_file(places.contents(prefix))):
        return prefix
    hint = INSTALL_AGAIN if path == RECORD else our_command("verify", "--repair", "--env", prefix)
    raise GpuEnvError(f"the environment at {prefix} is damaged", cause=cut_cause(path), hint=hint)
