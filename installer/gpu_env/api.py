"""The public Python API, which `gpu_env` exports. Arguments mirror the command line's options."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace as _replace
from pathlib import Path

from gpu_env.activation.activate import select
from gpu_env.activation.preload import preload
from gpu_env.checks import smoke as _smoke
from gpu_env.checks.reports import Reports, counted_gpus
from gpu_env.host.targets import describe
from gpu_env.model.environment import Environment as Environment
from gpu_env.model.errors import FetchError as FetchError
from gpu_env.model.errors import GpuEnvError as GpuEnvError
from gpu_env.model.errors import InputError as InputError
from gpu_env.model.errors import NoFitError as NoFitError
from gpu_env.model.finding import Finding as Finding
from gpu_env.model.host import Gpu as Gpu
from gpu_env.model.host import Host as Host
from gpu_env.model.plan import Plan as Plan
from gpu_env.model.plan import Wheel as Wheel
from gpu_env.model.reporter import Reporter as Reporter
from gpu_env.model.request import MOST_CONNECTIONS, Choice, Destination, Sources
from gpu_env.model.request import Target as Target
from gpu_env.operations import install as _install
from gpu_env.operations.install import Installation as Installation
from gpu_env.operations.plan import make_plan
from gpu_env.prefix.record import open_environment
from gpu_env.settings.apply import with_settings
from gpu_env.settings.load import Value, load_settings

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
"""For a repeatable option: one path, or several."""


def detect(*, target: Target | None = None) -> Host:
    """Describe `target`, or this host: its driver, GPUs, platform and glibc."""
    hosts = detect_all(target=target)
    if len(hosts) > 1:
        raise InputError(
            "cannot describe the target as one host",
            cause=f"its files hold {len(hosts):,} machines",
            hint="call gpu_env.detect_all, which returns each of them",
        )
    return hosts[0]


def detect_all(*, target: Target | None = None) -> list[Host]:
    """As `detect`, for a target whose files may describe several machines."""
    return list(describe(_target(target), thorough=True))


def resolve(
    kind: str = "auto",
    *,
    target: Target | None = None,
    cuda: int | str | None = None,
    cudnn: int | str | None = None,
    only: Iterable[str] = (),
    extras: Iterable[str] = (),
    for_binary: Paths | None = None,
    manifest: Paths | None = None,
    force: bool = False,
) -> Plan:
    """Choose wheels for `target`, or for this host. Uses no network."""
    choice = _choice(kind, cuda, cudnn, only, extras, for_binary, manifest, force)
    settings = load_settings()
    return make_plan(with_settings(choice, settings), with_settings(_target(target), settings))


def install(
    kind: str = "auto",
    *,
    target: Target | None = None,
    cuda: int | str | None = None,
    cudnn: int | str | None = None,
    only: Iterable[str] = (),
    extras: Iterable[str] = (),
    for_binary: Paths | None = None,
    manifest: Paths | None = None,
    force: bool = False,
    lock: StrPath | None = None,
    index_url: str | None = None,
    wheelhouse: Paths | None = None,
    adopt: Paths | None = None,
    offline: bool = False,
    connections: int | None = None,
    reuse: bool = True,
    name: str | None = None,
    prefix: StrPath | None = None,
    replace: bool = False,
    smoke: bool = True,
    reporter: Reporter | None = None,
) -> Installation:
    """Install, then run the checks. A failed check is among the findings, and raises nothing."""
    choice = _choice(kind, cuda, cudnn, only, extras, for_binary, manifest, force)
    settings = load_settings() if connections is None else _settings_with(connections)
    sources = Sources(index_url, _paths(wheelhouse), _paths(adopt), offline, reuse=reuse)
    return _install.install(
        choice if lock else with_settings(choice, settings),
        with_settings(_target(target), settings),
        with_settings(sources, settings),
        Destination(name, _path(prefix), replace),
        reporter or Reporter(),
        lock=_path(lock),
        prove=smoke,
    )


def smoke(
    env: StrPath | None = None,
    *,
    only: Iterable[str] = (),
    device: str | None = None,
    data: StrPath | None = None,
    junit: StrPath | None = None,
    python: StrPath | None = None,
    health: bool = False,
    expect_gpus: int | None = None,
    prometheus: StrPath | None = None,
) -> list[Finding]:
    """Run an environment's checks. `env` is a name or a prefix, as for `--env`."""
    reports = Reports(_path(junit), _path(prometheus))
    reports.check_paths()
    if health and python is not None:
        cause = "health is the node's, and needs an environment"
        raise InputError("cannot test health with python", cause=cause, hint="leave one out")
    only, data = _words(only), _path(data)
    if python is None:
        environment = open_environment(_reference(env))
        findings = _smoke.smoke(environment, only=only, device=device, data=data, health=health)
    else:
        from gpu_env.operations.programs.smoke_frameworks import smoke_frameworks

        where = (_expanded(python), _reference(env), Reporter())
        findings = smoke_frameworks(*where, only=only, device=device, data=data)
    findings = [*counted_gpus(expect_gpus), *findings]
    reports.write(environment.name if python is None else os.fspath(python), findings)
    return findings


def activate(env: StrPath | None = None) -> list[Path]:
    """Make this process use an environment, and return the libraries that it loaded.

    The loader reads LD_LIBRARY_PATH only at start-up, so a notebook needs them loaded for it.
    Call this before importing any GPU package. "auto" takes the best fit for this node.
    """
    return [Path(library) for library in preload(select(_reference(env), _Warnings()))]


class _Warnings(Reporter):
    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=4)


def _choice(
    kind: str,
    cuda: int | str | None,
    cudnn: int | str | None,
    only: Iterable[str],
    extras: Iterable[str],
    for_binary: Paths | None,
    manifest: Paths | None,
    force: bool,
) -> Choice:
    release = None if cuda is None else str(cuda)
    binaries, manifests = _paths(for_binary), _paths(manifest)
    return Choice(kind, cudnn, _words(only), _words(extras), binaries, manifests, force, release)


def _settings_with(connections: int) -> dict[str, Value]:
    text = str(connections).strip()
    if not (text.isdecimal() and 1 <= int(text) <= MOST_CONNECTIONS):
        raise InputError(
            f"cannot download with {text!r} connections",
            cause=f"connections must be a whole number from 1 to {MOST_CONNECTIONS}",
            hint=f"leave it out to use {Sources.connections}",
        )
    return load_settings(connections=Value(int(text), "an argument"))


def _target(target: Target | None) -> Target:
    """Untyped callers give one text where a tuple belongs, which would be read letter by letter."""
    target = target or Target()
    archs, gpus = _words(target.archs), _words(target.gpus)
    return _replace(target, archs=archs, gpus=gpus, files=_paths(target.files))


def _words(words: Iterable[str]) -> tuple[str, ...]:
    parts = words.split(",") if isinstance(words, str) else words
    return tuple(word.strip().lower() for word in parts)


def _expanded(path: StrPath) -> Path:
    return Path(os.path.expanduser(path))


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else _expanded(path)


def _paths(paths: Paths | None) -> tuple[Path, ...]:
    if isinstance(paths, str | os.PathLike):
        return (_expanded(paths),)
    return tuple(map(_expanded, paths or ()))


def _reference(env: StrPath | None) -> str | None:
    return None if env is None else os.fspath(env)
