"""Groups of options that several commands share. Each hands its command one record."""

import functools
import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from gpu_env.model.host import PLATFORMS
from gpu_env.model.request import MOST_CONNECTIONS, Choice, Destination, Sources, Target
from gpu_env.model.wording import NOT_A_URL, is_url
from gpu_env.prefix.registry import registered

if TYPE_CHECKING:
    from gpu_env.settings.load import Value

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


class _Path(click.Path):
    """A shell leaves the `~` in `--dir=~/wheels`, and turns an unset variable into ""."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("the path is empty", param, ctx)
        if is_url(str(value)):
            self.fail(NOT_A_URL, param, ctx)
        return super().convert(os.path.expanduser(value), param, ctx)


class _Versions(click.Choice[str]):
    """The shell completes the majors. The resolver checks a longer version."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value)


PATH = _Path(path_type=Path, readable=False)


def comma_list(_ctx: object, _param: object, values: tuple[str, ...]) -> tuple[str, ...]:
    """A callback that reads `--only a,B --only c` as ("a", "b", "c")."""
    words = [word.strip().lower() for value in values for word in value.split(",")]
    if values and not any(words):
        raise click.BadParameter("the list is empty")
    return tuple(dict.fromkeys(filter(None, words)))


def complete_environment(_ctx: object, _param: object, start: str) -> list[str]:
    return [name for name in registered() if name.startswith(start)]


def _complete_kind(_ctx: object, _param: object, start: str) -> list[str]:
    from gpu_env.catalog.kinds import load_catalog

    return [kind for kind in ("auto", *load_catalog()) if kind.startswith(start)]


def settings() -> "dict[str, Value]":
    """Those of the project that the command names, or else of the one around it."""
    from gpu_env.settings.load import load_settings

    context = click.get_current_context()
    if __name__ not in context.meta:
        context.meta[__name__] = load_settings(context.params.get("project"))
    found: dict[str, Value] = context.meta[__name__]
    return found


def is_default(name: str) -> bool:
    """Whether neither an option nor a setting gives it."""
    source = click.get_current_context().get_parameter_source(name)
    return source != ParameterSource.COMMANDLINE and settings()[name].source == "default"


def or_site_kinds(manifests: tuple[Path, ...]) -> tuple[Path, ...]:
    return manifests or settings()["manifest"].value


def _filled(record: Any, *, for_program: bool = False) -> Any:
    from gpu_env.settings.apply import with_settings

    context = click.get_current_context()
    if isinstance(record, Choice) and context.params.get("lock"):
        return record
    sources = {field.name: context.get_parameter_source(field.name) for field in fields(record)}
    given = [name for name, source in sources.items() if source == ParameterSource.COMMANDLINE]
    return with_settings(record, settings(), given, for_program=for_program)


def _bundle(
    argument: str, record: type, *options: Decorator, fill: Callable[[Any], Any] = _filled
) -> Decorator:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**values: Any) -> Any:
            own = {f.name: values.pop(f.name) for f in fields(record) if f.name in values}
            return command(**values, **{argument: fill(record(**own))})

        decorated: Command = bundled
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


as_json: Decorator = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

verbose: Decorator = click.option(
    "-v", "--verbose", is_flag=True, help="Show a line for each check, and for each wheel fetched."
)

env: Decorator = click.option(
    "--env",
    metavar="NAME|PREFIX",
    shell_complete=complete_environment,
    help="The environment's name or folder. Default: $GPU_ENV, else the project's, else the "
    "one that `gpu-env default` shows.",
)

manifests: Decorator = click.option(
    "--manifest",
    "manifests",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="Add a kind that `gpu-env manifest` wrote (repeatable).",
)

_TARGET = (
    click.option("--driver", metavar="VERSION", help="The target's driver, such as 535.104.05."),
    click.option(
        "--arch",
        "archs",
        metavar="X.Y",
        multiple=True,
        help="A target GPU's compute capability, such as 8.0 or sm_80; for AMD, gfx90a "
        "(repeatable).",
    ),
    click.option(
        "--gpu",
        "gpus",
        metavar="NAME",
        multiple=True,
        help="A target GPU's name, such as A100 or 'RTX 4090' (repeatable).",
    ),
    click.option(
        "--platform",
        type=click.Choice(PLATFORMS, case_sensitive=False),
        help="The target's platform.",
    ),
    click.option("--glibc", metavar="VERSION", help="The target's glibc, such as 2.28."),
    click.option(
        "--for",
        "files",
        type=PATH,
        metavar="FILE",
        multiple=True,
        help="Describe the target with the saved output of `nvidia-smi`, `detect --json` or "
        "`fleet --json` (repeatable).",
    ),
)

target = _bundle("target", Target, *_TARGET)
this_host = _bundle("target", Target, *_TARGET, fill=lambda given: given)
"""For commands that are about this machine, whatever other one the settings describe."""

_CHOICE = (
    click.option(
        "--kind",
        default="auto",
        metavar="KIND",
        shell_complete=_complete_kind,
        help="The CUDA release, such as cu118; see `gpu-env kinds`. Default: the best fit.",
    ),
    click.option("--cuda", metavar="X[.Y]", help="A kind of this CUDA major, or of this release."),
    click.option(
        "--cudnn",
        type=_Versions(["8", "9"]),
        metavar="X[.Y]",
        help="This major of cuDNN; with 9.3, at least that version.",
    ),
    click.option(
        "--only",
        metavar="A,B",
        multiple=True,
        callback=comma_list,
        help="Only these components, such as runtime,cublas, and what they need.",
    ),
    click.option(
        "--with",
        "extras",
        metavar="A,B",
        multiple=True,
        callback=comma_list,
        help="Add components to the default set, such as nccl.",
    ),
    click.option(
        "--for-binary",
        "binaries",
        type=PATH,
        metavar="PATH",
        multiple=True,
        help="Choose what this program, wheel, venv, project or requirements file needs "
        "(repeatable).",
    ),
    manifests,
    click.option("--force", is_flag=True, help="Use --kind even if it does not fit the machine."),
)

choice = _bundle("choice", Choice, *_CHOICE)
program_choice = _bundle(
    "choice", Choice, *_CHOICE, fill=functools.partial(_filled, for_program=True)
)

adopt: Decorator = click.option(
    "--adopt",
    "venvs",
    type=PATH,
    metavar="SITE_PACKAGES",
    multiple=True,
    help="Reuse the NVIDIA wheels in this site-packages or venv (repeatable).",
)
no_smoke: Decorator = click.option(
    "--no-smoke", is_flag=True, help="Do not run the checks afterwards."
)

_TORCH_INDEX = click.option(
    "--torch-index",
    metavar="URL|none",
    default=Sources.torch_index,
    help="The root of PyTorch's index, or of a mirror; `none` keeps to the default index.",
)
_SOURCES = (
    click.option(
        "--index-url",
        metavar="URL",
        help="The package index. Default: pip's and uv's settings, else PyPI.",
    ),
    click.option(
        "--wheelhouse",
        "wheelhouses",
        type=PATH,
        metavar="DIR",
        multiple=True,
        help="A folder of wheels to look in first (repeatable).",
    ),
    click.option("--offline/--online", help="Use no network; or do, whatever the settings say."),
    click.option(
        "--connections",
        type=click.IntRange(1, MOST_CONNECTIONS),
        default=Sources.connections,
        metavar="N",
        help=f"How many connections to download with. Default: {Sources.connections}; "
        f"for sync, {MOST_CONNECTIONS}.",
    ),
    click.option(
        "--reuse/--no-reuse",
        default=True,
        help="Take verified files from uv's cache, the venv and the site's store. Default: do.",
    ),
)
sources = _bundle("sources", Sources, *_SOURCES)
package_sources = _bundle("sources", Sources, *_SOURCES, _TORCH_INDEX)
indexes = _bundle("sources", Sources, *_SOURCES[:3], _TORCH_INDEX)

listings: Decorator = click.option(
    "-r",
    "--requirement",
    "listings",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="A requirements file, pyproject.toml or lock (repeatable).",
)
project_extras: Decorator = click.option(
    "--extra",
    "project_extras",
    metavar="NAME",
    multiple=True,
    callback=comma_list,
    help="One of the project's optional dependencies (repeatable).",
)

lock: Decorator = click.option(
    "--lock", type=PATH, metavar="FILE", help="Take the wheels that this lock file pins."
)

destination = _bundle(
    "destination",
    Destination,
    click.option("--name", metavar="NAME", help="The environment's name. Default: the kind."),
    click.option("--prefix", type=PATH, metavar="DIR", help="Install here: a new or empty folder."),
    click.option(
        "--replace", is_flag=True, help="Allow installed components to be removed or changed."
    ),
    fill=lambda given: given,
)
