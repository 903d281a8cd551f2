"""Building a generation from store entries."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from gpu_env.compat.scripts import compat_scripts
from gpu_env.model.environment import Environment, File
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.plan import Plan, Wheel
from gpu_env.model.systems import LINUX, system_of
from gpu_env.prefix import layout, record
from gpu_env.prefix.archive_links import archive_links, check_nesting
from gpu_env.prefix.generations import ManagedPrefix
from gpu_env.prefix.placements import yields_to_wheels
from gpu_env.prefix.shells.scripts import prefix_scripts
from gpu_env.prefix.startup_files import startup_files
from gpu_env.prefix.variables import STARTUP
from gpu_env.store.entries import Entry
from gpu_env.store.integrity import mode_of, needs_chmod
from gpu_env.store.members import link_destination
from gpu_env.system.disk import copy_with_times, link_or_copy
from gpu_env.system.files import make_folders, make_folders_for
from gpu_env.system.native import filing
from gpu_env.system.prefixes import generation_of
from gpu_env.toolchain.metadata import toolkit_metadata, version_file
from gpu_env.toolchain.scripts import toolchain_files


def members(wheel: Wheel, entry: Entry) -> Iterator[tuple[str, str, File]]:
    """Each file that a wheel gives a prefix: its path there, its path in the store, its record."""
    for member, file in sorted(entry.files.items()):
        if path := layout.destination(wheel, member):
            yield path, f"{entry.folder}/{member}", file


def _installed_members(wheel: Wheel, old: Environment) -> Iterator[tuple[str, str, File]]:
    generation = generation_of(old.prefix)
    for path, file in old.files.items():
        if old.owners.get(path) == wheel.component:
            yield path, f"{generation}/{path}", file


def design(
    name: str,
    prefix: Path,
    plan: Plan,
    entries: Mapping[str, Entry],
    old: Environment | None = None,
) -> tuple[Environment, dict[str, str]]:
    """The environment that these entries make, and the source of each of its files.

    A component that lacks an entry keeps the files that it has in `old`.
    """
    files: dict[str, File] = {}
    owners: dict[str, str] = {}
    sources: dict[str, str] = {}
    kept = {wheel.component for wheel in plan.wheels if wheel.payload not in entries}
    for wheel in sorted(plan.wheels, key=lambda wheel: (not wheel.is_wheel, wheel.component)):
        if old and wheel.component in kept:
            given = _installed_members(wheel, old)
        else:
            given = members(wheel, entries[wheel.payload])
        for path, source, file in given:
            if path not in files:
                files[path], owners[path], sources[path] = file, wheel.component, source
            elif not wheel.is_wheel and yields_to_wheels(wheel, path):
                continue
            elif files[path].sha256 != file.sha256:
                raise GpuEnvError(
                    f"cannot wire {plan.kind}",
                    cause=f"{owners[path]} and {wheel.component} each have a different {path}",
                    hint="leave one of them out with --only",
                )
    fresh = replace(plan, wheels=tuple(w for w in plan.wheels if w.component not in kept))
    carried = archive_links(fresh, entries, files) if fresh.archives else {}
    if old and fresh.archives != plan.archives:
        ends = {path: link_destination(path, target) for path, target in old.links.items()}
        carried |= {path: end for path, end in ends.items() if end and path not in files}
    for path, first in layout.second_names(files).items():
        files[path], owners[path], sources[path] = files[first], owners[first], sources[first]
    links = layout.links(plan, files, carried) if system_of(plan.platform) == LINUX else {}
    texts = generated(plan, prefix, [*files, *links])
    files |= {path: file_of(text) for path, text in texts.items()}
    if plan.archives:
        links = {path: target for path, target in links.items() if path not in texts}
        check_nesting(plan, {*files, *links})
    return Environment(name, prefix, plan, files, owners, texts, links), sources


def file_of(text: str) -> File:
    data = _encode(text)
    return File(hashlib.sha256(data).hexdigest(), len(data), text.startswith("#!"))


def generated(plan: Plan, prefix: Path, paths: list[str]) -> dict[str, str]:
    texts = version_file(plan) | toolkit_metadata(plan, paths) | compat_scripts(plan, paths)
    if plan.cuda:
        texts |= startup_files(STARTUP, system_of(plan.platform))
    if not plan.traits.has_cuda:
        from gpu_env.prefix.opencl_vendors import vendor_files

        texts |= vendor_files(plan.family, prefix, paths)
    if system_of(plan.platform) != LINUX:
        return texts
    texts |= toolchain_files({*paths, *texts})
    return texts | prefix_scripts([*paths, *texts])


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def wire(
    managed: ManagedPrefix, environment: Environment, sources: Mapping[str, str]
) -> Environment:
    """Make `environment` the current generation of `managed`."""
    files = {}
    with managed.new_generation() as generation:
        make_folders(generation / "lib")
        make_folders_for(generation, [*environment.files, *environment.links])
        for path, file in environment.files.items():
            new = f"{generation}/{path}"  # With thousands of files, `Path` would take most time.
            if path in environment.texts:
                Path(new).write_bytes(_encode(environment.texts[path]))
            else:
                link_or_copy(sources[path], new)
            status = os.stat(new)
            if needs_chmod(status, file):
                if status.st_nlink > 1 and not filing.is_own(status):
                    os.unlink(new)
                    copy_with_times(sources[path], new)
                filing.set_mode(new, mode_of(file))
            files[path] = File(file.sha256, file.size, file.executable, status.st_mtime_ns)
        for path, target in environment.links.items():
            (generation / path).symlink_to(target)
        environment = replace(environment, files=files)
        record.save(environment, generation)
    return environment
