"""`doctor --run`: run a command, watch it from outside, and keep what it asked for in vain."""

import errno
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from gpu_env.doctor import blind_spots
from gpu_env.doctor.command_files import CommandFiles
from gpu_env.doctor.diagnoses import gpu_use
from gpu_env.doctor.gpu_watch import Seen, watching_gpus, with_bare_context
from gpu_env.doctor.run_libraries import RunLibraries
from gpu_env.doctor.watched import Watched, has_driver
from gpu_env.doctor.what_ran import what_ran
from gpu_env.host.driver import probe_driver
from gpu_env.host.nvml import UVM_DEVICE
from gpu_env.model.errors import InputError
from gpu_env.model.finding import Finding
from gpu_env.model.program import Load
from gpu_env.programs.loader.paths import LoaderPaths
from gpu_env.system.files import decode
from gpu_env.system.native import handover
from gpu_env.system.watch.observer import Observation, Observer
from gpu_env.system.watch.watching import CannotStart, Ending, run_watched
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.driver_files import BARE_LIBCUDA, VISIBLE
from gpu_env.vendors.nvidia.library_names import usual_names
from gpu_env.vendors.nvidia.status_codes import NO_DEVICE

_PATH = "LD_LIBRARY_PATH"
_MOST_CHOICES = 3


def watch(command: Sequence[str], system: LoaderPaths, *, kept: int) -> Watched:
    named = CommandFiles(command)
    with watching_gpus() as on_gpus:
        ending, seen = _run(command, named, system, kept, on_gpus.variables)
    loaded = {path for files in seen.loaded.values() for path in files}
    program, package_files = what_ran(named.executable, loaded, system)
    libraries = RunLibraries(seen, named, package_files, system)
    links = tuple(dict.fromkeys(libraries.links))
    hidden = libraries.refusals + [
        f"{link.name}: cannot open shared object file"
        for link in links
        if not link.found and link.name.startswith(BARE_LIBCUDA)
    ]
    program = replace(
        program,
        path=command[0],
        form="run",
        loads=(Load("", links),),
        command=command[0],
        arguments=tuple(command[1:]),
    )
    text = "\n".join([*hidden, *on_gpus.driver_errors.values(), decode(ending.output)])
    blind_spot, unsure = blind_spots.of_the_driver(seen, named), tuple(libraries.unsure)
    job = gpu_use.Job(
        name=command[0],
        has_failed=bool(ending.code) and not ending.is_interrupted,
        loaded=loaded,
        contexts=len(seen.devices.get(UVM_DEVICE, ())),
        has_driver=has_driver(program),
        blind_spot=blind_spots.elsewhere(seen, named) or blind_spots.unlisted(loaded),
        is_seen_whole=not blind_spot and len(seen.starts) <= len(seen.starts_seen) + 1,
        refusals=[line for code, line in on_gpus.driver_errors.items() if code != NO_DEVICE],
        environ=os.environ,
    )
    use = _gpu_use(job, on_gpus)
    return Watched(
        program=program,
        code=ending.code,
        is_interrupted=ending.is_interrupted,
        text=text,
        blind_spot=blind_spot,
        unsure=unsure,
        gpu_use=use,
        refused=frozenset(on_gpus.driver_errors),
        has_opencl=any("/libOpenCL" in path for path in loaded),
        hiding_choice=_hiding_choice(seen) if job.has_driver and use.status != "pass" else None,
    )


def _hiding_choice(seen: Observation) -> str | None:
    """Ask the driver again, with each choice of GPUs that the job made for itself."""
    values = dict.fromkeys(image.visible_gpus for image in seen.loaded)
    own = [value for value in values if value is not None and value != os.environ.get(VISIBLE)]
    for value in own[:_MOST_CHOICES]:
        if probe_driver(env={**os.environ, VISIBLE: value}).status == NO_DEVICE:
            return value
    return None


def _gpu_use(job: gpu_use.Job, seen: Seen) -> Finding:
    uses = gpu_use.uses_of(job, seen.gpus)
    return gpu_use.judge(job, seen.gpus, list(map(with_bare_context, uses)))


def _run(
    command: Sequence[str],
    named: CommandFiles,
    system: LoaderPaths,
    kept: int,
    variables: Mapping[str, str],
) -> tuple[Ending, Observation]:
    environ = {**handover.inherited_environ(), **variables}
    decoys = [] if named.reads_library_path() else list(usual_names())
    with Observer(decoys, _on_library_path(system)) as observer:
        if entry := observer.seen.entry:
            environ[_PATH] = f"{environ[_PATH]}:{entry}" if environ.get(_PATH) else entry
        try:
            ending = run_watched(command, environ, observer.observing, kept=kept)
        except CannotStart as error:
            raise _refusal(command[0], str(error)) from error
    return ending, observer.seen


def _refusal(program: str, cause: str) -> InputError:
    hint = "give the command after `--run --`, as you would type it"
    if assignment := re.match(r"\w+=", program):
        program, hint = f"{assignment[0]}...", "set a variable before `gpu-env`, or with `env`"
    elif cause == os.strerror(errno.ENOEXEC):
        hint = handover.NO_PROGRAM_HINT
    return InputError(f"cannot run {program!r}", cause=cause, hint=hint)


def _on_library_path(system: LoaderPaths) -> list[str]:
    """The GPU libraries that answer before the decoys. A link such as libcublas.so comes last."""
    paths = []
    for folder in filter(None, system.library_path.split(":")):
        with suppress(OSError):
            names = filter(sonames.is_gpu_library, os.listdir(folder))
            paths += [os.path.abspath(f"{folder}/{name}") for name in names]
    return sorted(paths, key=lambda path: (path.endswith(".so"), len(path)))
