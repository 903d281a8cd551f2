"""Hashing an environment again, and mending it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gpu_env.model.environment import Environment
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.finding import Finding
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.model.steps import ours
from gpu_env.model.wording import counted, listed, size
from gpu_env.prefix import names, record, registry
from gpu_env.prefix.damage import Damage, inspect
from gpu_env.prefix.foreign import added_files
from gpu_env.prefix.pinned import false_pins
from gpu_env.prefix.wiring import members, wire
from gpu_env.prefix.workspace import Home, hold_home, hold_prefix, supply
from gpu_env.system.prefixes import generation_of

_NAMED_FOREIGN_FILES = 5


@dataclass(frozen=True)
class Verification:
    findings: list[Finding]
    downloaded_bytes: int = 0


def verify(environment: Environment) -> Verification:
    """This takes no lock, so it starts again where an install ended meanwhile."""
    prefix = environment.prefix
    while True:
        generation = generation_of(prefix)
        damage, extra = inspect(environment, deep=True), _foreign_files(environment)
        checked, environment = environment, record.open_environment(str(prefix))
        if environment == checked and generation_of(prefix) == generation:
            break
    fix = ours("verify", "--repair", *names.env_option(environment))
    findings = [Finding(d.id, "fail", d.summary, fix) for d in damage] or [_whole(environment)]
    return Verification(findings + extra)


def repair(environment: Environment, sources: Sources, reporter: Reporter) -> Verification:
    """Mend the environment, then every other that shared its damaged wheels."""
    with hold_home(reporter) as home:
        environment = record.load(environment.prefix)  # We may have waited for an install.
        foreign_files = _foreign_files(environment)
        mended, downloaded = _mend(home, environment.prefix, None, sources, reporter)
        findings = [Finding(d.id, "pass", f"mended: {d.summary}", is_notable=True) for d in mended]
        components = {environment.owners.get(damage.path) for damage in mended}
        payloads = {w.payload for w in environment.plan.wheels if w.component in components}
        for name, prefix in registry.installed().items() if payloads else ():
            if Path(prefix) == environment.prefix:
                continue
            try:
                also, more = _mend(home, Path(prefix), payloads, sources, reporter)
            except (GpuEnvError, OSError) as error:
                cause = error.cause if isinstance(error, GpuEnvError) else str(error)
                summary = f"{name} may share the damage, and was not mended: {cause}"
                findings.append(Finding("files", "warn", summary, ours("verify", "--env", name)))
            else:
                findings += [
                    Finding(d.id, "pass", f"mended in {name}: {d.summary}", is_notable=True)
                    for d in also
                ]
                downloaded += more
    if not mended:
        return Verification([_whole(environment), *foreign_files])
    return Verification(
        findings + verify(record.load(environment.prefix)).findings + foreign_files, downloaded
    )


def _mend(
    home: Home, prefix: Path, payloads: Collection[str] | None, sources: Sources, reporter: Reporter
) -> tuple[list[Damage], int]:
    """Wire a new generation from the sound files and fresh ones. `payloads` narrows the search."""
    environment = record.load(prefix)
    wheels = environment.plan.wheels
    searched = None if payloads is None else {w.component for w in wheels if w.payload in payloads}
    damage = inspect(environment, deep=True, components=searched)
    if not damage:
        return [], 0
    with hold_prefix(prefix, reporter) as managed:
        if record.load(prefix) != environment:
            raise GpuEnvError(
                f"cannot repair {environment.name}",
                cause="someone installed over it just now",
                hint="run the same command again",
            )
        # Wiring itself sets modes and makes links; only lost bytes need a wheel.
        lost = {d.path for d in damage if d.id in ("file-changed", "file-missing")}
        needed = [w for w in wheels if w.component in map(environment.owners.get, lost)]
        entries, downloaded = supply(home, managed, needed, sources, reporter, deep=True)
        generation = managed.current()
        files = {path: f"{generation}/{path}" for path in environment.files}
        for wheel in needed:
            for path, source, file in members(wheel, entries[wheel.payload]):
                # Where two packages have one path, only one of them gave the file.
                if path in files and file.sha256 == environment.files[path].sha256:
                    files[path] = source
        with names.keeping_order(prefix):
            wire(managed, environment, files)
    return damage, downloaded


def _whole(environment: Environment) -> Finding:
    """What can be said where every file matches the environment's own record."""
    if wheels := false_pins(environment):
        summary = f"the files of {listed(w.name for w in wheels)} are not the pinned ones"
        plan = environment.plan
        words = ["--kind", plan.kind, "--only", ",".join(plan.components)]
        words += ["--prefix", str(environment.prefix), "--no-default"]
        return Finding("pin-false", "fail", summary, ours("install", *words))
    total = size(sum(file.size for file in environment.files.values()))
    files, links = counted(len(environment.files), "file"), counted(len(environment.links), "link")
    return Finding("files", "pass", f"{files} ({total}) and {links} are as installed")


def _foreign_files(environment: Environment) -> list[Finding]:
    if not (paths := added_files(environment)):
        return []
    named = paths[:_NAMED_FOREIGN_FILES]
    if len(paths) > len(named):
        named.append(f"{len(paths) - len(named)} more")
    folder = generation_of(environment.prefix)
    summary = f"gpu-env did not install {listed(named)}, in {folder}"
    fix = "keep your own files outside the prefix: a reinstall or a repair leaves them behind"
    return [Finding("file-extra", "warn", summary, fix)]
