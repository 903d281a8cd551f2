"""Which packages a change concerns, and its commands where no index can be asked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.package_change import PackageChange
from gpu_env.model.program import Framework
from gpu_env.model.request import TORCH_INDEX
from gpu_env.model.steps import Steps, run, say
from gpu_env.model.systems import SYSTEM, WINDOWS
from gpu_env.packages.installers import Installer
from gpu_env.programs.packages.builds import installed_build
from gpu_env.programs.packages.companions import releases_of
from gpu_env.programs.packages.table import package_named, packages
from gpu_env.resolver.advice import as_on_linux, commands, for_windows
from gpu_env.resolver.replacing import nearest

SUPPLIED_BY_EXEC = say("then start the program with `gpu-env exec -- COMMAND`")


def family(change: PackageChange) -> dict[str, str]:
    """The rows of a swap with the versions that they have now, and the companions that follow."""
    installed, versions = change.interpreter.installed, {}
    for name in change.wanted:
        row = packages()[name]
        own = (installed or {}).keys() & {*row.projects, *row.cpu_projects}
        versions[name] = installed[min(own)].version if installed and own else ""
        companions = row.usual_companions if installed is None else installed.keys()
        versions |= {project: "" for project in row.companions if project in companions}
    return versions


def outgoing(change: PackageChange, new: Mapping[str, str]) -> list[str]:
    """What pip would keep: another build's project, or `2.9.0+cpu` where `==2.9.0` is asked for."""
    installed, gone = change.interpreter.installed, list(change.gone)
    for name in change.wanted:
        row = package_named(Requirement(name).name)
        if not row or row.command:
            continue
        builds = [*row.projects, *(() if row.cpu_is_base else row.cpu_projects)]
        if installed is None:
            gone += [*builds, *(c for c in row.companions if c in new)] * (change.aim == "swap")
            continue
        # Two builds of one package share its files, so removing one takes them from both.
        has_stranger = change.aim == "swap" and any(
            project in installed and project not in new for project in builds
        )
        for project in filter(installed.__contains__, (*builds, *row.companions)):
            old, next_ = installed[project].version, new.get(project, "")
            is_asked = change.aim == "swap" or project == Requirement(name).name
            is_same_number = old.partition("+")[0] == next_
            if (has_stranger and project in builds) or (is_asked and is_same_number):
                gone.append(project)
    return list(dict.fromkeys(gone))


def from_table(
    change: PackageChange,
    installer: Installer,
    catalog: Catalog,
    hosts: Sequence[Host],
    root: str | None,
    why: str,
) -> Steps:
    """`root` is that of PyTorch's index. Raises NoFitError."""
    untried = say(f"this was not tried, since {why}")
    install = (*installer.install, *change.options)
    if change.aim == "add":
        lines = _companion(change, root) or change.wanted
        new = dict.fromkeys(change.wanted, "") | _versions(lines[:1])
        upgrade = ("--upgrade",) * (lines == change.wanted)
        removal = installer.uninstall(outgoing(change, new))
        return (*removal, *run(*install, *upgrade, *lines), *untried)
    python = change.interpreter
    if python.on_windows:
        root, hosts = (
            root or TORCH_INDEX,
            [replace(host, glibc=None) for host in as_on_linux(hosts)],
        )
    advice = nearest(catalog, hosts, family(change), python.minor, root)
    if python.on_windows:
        advice = [for_windows(own, root) for own in advice if package_named(own.name)]
    new = _versions([own.requirement for own in advice])
    new |= {own.build.project: "" for own in advice if own.build and own.build.project not in new}
    steps = (*installer.uninstall(outgoing(change, new)), *commands(advice, install))
    row = packages()[change.wanted[0]]
    is_bare = not row.brings_wheels(Requirement(advice[0].requirement).extras)
    needs_exec = (is_bare or advice[0].needs_compat) and python.on_windows == (SYSTEM == WINDOWS)
    return (*steps, *(SUPPLIED_BY_EXEC if needs_exec else ()), *untried)


def _versions(lines: Sequence[str]) -> dict[str, str]:
    pins = map(Requirement, lines)
    return {pin.name: "".join(clause.version for clause in pin.specifier) for pin in pins}


def _companion(change: PackageChange, root: str | None) -> tuple[str, ...] | None:
    """The words for the release of one companion that goes with the installed PyTorch."""
    torch = (change.interpreter.installed or {}).get("torch")
    if not (torch and change.wanted[0] in packages()["torch"].companions):
        return None
    build = installed_build(Framework("torch", torch, True, change.interpreter.torch_cuda))
    for release in releases_of(change.wanted[0]) if build else ():
        if build and release.goes_with(build):
            index = ("--index-url", f"{root or TORCH_INDEX}/{build.label}") if build.label else ()
            return release.requirement(build), *index
    return None
