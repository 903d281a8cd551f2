"""Packages that must be built: what their sources show, and building them into a venv."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import Distribution as Installed
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.program import Distribution
from gpu_env.model.project import Direct
from gpu_env.model.release import Release
from gpu_env.model.reporter import Reporter
from gpu_env.model.systems import system_of
from gpu_env.packages.installing import installed_in
from gpu_env.packages.lock_file import repository_of
from gpu_env.packages.platforms import Platform
from gpu_env.packages.resolving import address_of
from gpu_env.packages.uv import Uv
from gpu_env.programs import markers
from gpu_env.programs.files import Files
from gpu_env.programs.python import record_rows
from gpu_env.programs.source_trees import SourceTree, read_source_tree
from gpu_env.system import files, venvs

_TELLING = re.compile(r"(?i)error\b|fatal|not found|No module")
_MOST_LINES = 6
_BUILT = re.compile(r"setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt|.*\.(cuh?|cc?|cpp|h|hpp|pyx)")
_NOT_SOURCE = re.compile(r"\..*|build|dist|data|datasets|node_modules|__pycache__|.*\.egg-info")


def examine(uv: Uv, release: Release) -> SourceTree | None:
    """uv fetches and unpacks it, and none of its code runs. None where that fails."""
    if release.direct and os.path.isdir(release.direct.location):
        return read_source_tree(release.direct.location)
    folder = uv.write("/requirements.txt", _line(uv, release, editable=False))
    arguments = ("pip", "install", "--no-deps", "--target", folder.with_name("site"), "-r", folder)
    done = uv.run_without_builds(arguments, cache=folder.with_name("cache"))
    with suppress(IndexError, InputError):  # The build itself will name what is wrong.
        return read_source_tree(str(done.sources[0]))
    return None


def _line(uv: Uv, release: Release, *, editable: bool) -> str:
    direct, file = release.direct, release.file
    if not direct:
        assert file
        digest = f"#sha256={file.sha256}" if file.sha256 else ""
        return f"{release.name} @ {uv.indexes.for_uv(file.url)}{digest}"
    address = address_of(direct)
    if release.commit:
        url, fragment = repository_of(address)
        address = f"{url}@{release.commit}{fragment}"
    elif file and file.sha256 and "#" not in address:
        address += f"#sha256={file.sha256}"
    if editable and direct.editable and os.path.isdir(direct.location):
        return f"-e {address}"
    return f"{direct.name} @ {address}" if direct.name else address


class Builder:
    """`compiler` gives the variables under which CUDA compiles for a venv."""

    def __init__(
        self,
        uv: Uv,
        cache: Path,
        compiler: Callable[[Path], Mapping[str, str]],
        gpus: Sequence[str],
        reporter: Reporter,
    ) -> None:
        self._uv, self._cache, self._compiler = uv, cache, compiler
        self._gpus, self._reporter = gpus, reporter

    def install(self, release: Release, tree: SourceTree | None, venv: Path) -> Release:
        """Returns it with the name, and the commit, that the build has shown."""
        before, title = (
            installed_in(venv),
            title_of(release.direct) if release.direct else str(release),
        )
        environ: Mapping[str, str] = os.environ
        listing = self._uv.write(".txt", _line(self._uv, release, editable=True))
        arguments: list[str | Path] = [
            "pip",
            "install",
            "--python",
            venv,
            "--no-deps",
            "-r",
            listing,
        ]
        arguments += ["--reinstall"] if release.direct else []
        cache, torch = None, before.get("torch")
        if tree and tree.compiles_cuda:
            environ = self._compiler(venv)
        if tree and tree.builds_with_torch and torch:
            environ = self._with_tools(tree, before, venv, environ)
            arguments.append("--no-build-isolation")
        if tree and (tree.compiles_cuda or tree.builds_with_torch):
            # uv would reuse a wheel that was built for another PyTorch, CUDA or GPU.
            basis = [
                str(torch),
                *(self._gpus if tree.compiles_cuda else ()),
                *(environ.get(name) for name in ("CUDA_HOME", "TORCH_CUDA_ARCH_LIST")),
            ]
            cache = self._cache / hashlib.sha256(ascii(basis).encode()).hexdigest()[:16]
        self._reporter.note(f"building {title}")
        done = self._uv.run(arguments, environ=environ, cache=cache)
        if not done.is_good:
            own = done.err.partition("[std")[2].rpartition("hint:")[0] or done.err
            lines = [line.strip()[:200] for line in own.splitlines() if _TELLING.search(line)]
            log = self._cache / "failed.log"
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text(done.err)
            raise GpuEnvError(
                f"cannot build {title}",
                cause="\n    ".join(list(dict.fromkeys(lines))[:_MOST_LINES]) or done.summary,
                hint=f"nothing was changed; the whole output is in {log}",
            )
        added = re.search(r"(?m)^ [+~] ([\w.-]+)==(\S+)", done.err)
        name, version = added.groups() if added else (release.name, release.version)
        installed = installed_in(venv)[name]
        if tree and tree.compiles_cuda and not _has_kernels(installed, release):
            self._reporter.warn(
                f"{name} was built with no CUDA kernels. If its setup.py must see a GPU, "
                "`gpu-env sync` on a machine with one builds it again"
            )
        return _with_origin(replace(release, name=name, version=version), installed)

    def _with_tools(
        self,
        tree: SourceTree,
        present: Mapping[str, Distribution],
        venv: Path,
        environ: Mapping[str, str],
    ) -> dict[str, str]:
        """What the build requires goes beside the venv, whose own PyTorch it must see."""

        def is_lacking(text: str) -> bool:
            with suppress(InvalidRequirement):
                wanted = Requirement(text)
                own = present.get(canonicalize_name(wanted.name))
                return not (own and wanted.specifier.contains(own.version, prereleases=True))
            return False

        excluded = self._uv.write("/excluded.txt", "torch\n")
        tools = excluded.with_name("tools")
        start: list[str | Path] = ["pip", "install", "--python", venv, "--target", tools]
        start += ["--excludes", excluded]
        if lacking := list(filter(is_lacking, tree.build_requires)):
            done = self._uv.run([*start, "--", *lacking])
            if not done.is_good:
                hint = "check that your index has them"
                raise GpuEnvError("cannot get a build's tools", cause=done.summary, hint=hint)
        if is_lacking("ninja"):
            self._uv.run([*start, "ninja"])  # Without it, PyTorch compiles one file at a time.
        first = {"PYTHONPATH": str(tools), "PATH": f"{tools}/bin:{venv}/bin"}
        joined = {k: ":".join(filter(None, (v, environ.get(k)))) for k, v in first.items()}
        return {**environ, **joined}


def title_of(direct: Direct) -> str:
    last = re.split("[#?]", direct.written or direct.location)[0].rstrip("/").rpartition("/")[2]
    return direct.name or last


def _has_kernels(installed: Distribution, release: Release) -> bool:
    """Also true where it has no binary at all, as one that compiles when it runs."""
    site_dir, direct = os.path.dirname(installed.folder), release.direct
    paths = [f"{site_dir}/{row[0]}" for row in record_rows(installed.folder) if ".so" in row[0]]
    if direct and direct.editable:
        paths += [str(path) for path in _files_in(direct.location) if path.suffix == ".so"]
    return not paths or any(map(Files().kernels, paths))


def _with_origin(release: Release, installed: Distribution) -> Release:
    if not release.direct:
        # uv was given its address, which may hold a token, and which `pip freeze` would print.
        info = Path(installed.folder)
        (info / "direct_url.json").unlink(missing_ok=True)
        rows = (info / "RECORD").read_text(encoding="utf-8").splitlines(keepends=True)
        files.write_text(info / "RECORD", "".join(r for r in rows if "/direct_url.json," not in r))
        return release
    origin = json.loads(Installed.at(installed.folder).read_text("direct_url.json") or "{}")
    return replace(release, commit=origin.get("vcs_info", {}).get("commit_id"))


def source_files(direct: Direct) -> list[Path]:
    """Those of a folder after whose change it is built again. An editable one's Python is not."""
    return [
        path
        for path in _files_in(direct.location)
        if _BUILT.fullmatch(path.name) or (path.suffix == ".py" and not direct.editable)
    ]


def _files_in(location: str) -> Iterator[Path]:
    for top, folders, names in os.walk(location) if os.path.isabs(location) else ():
        kept = (name for name in folders if not _NOT_SOURCE.fullmatch(name))
        folders[:] = sorted(name for name in kept if not venvs.is_venv(f"{top}/{name}"))
        wanted = (
            name
            for name in sorted(names)
            if name.endswith((".py", ".so")) or _BUILT.fullmatch(name)
        )
        yield from (Path(top, name) for name in wanted)


def stamp_of(release: Release) -> str:
    digest = hashlib.sha256()
    for path in source_files(release.direct) if release.direct else ():
        with suppress(OSError):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def required_by(
    installed: Distribution, extras: tuple[str, ...], platform: Platform
) -> list[Requirement]:
    """What a package that was just built turns out to require."""
    found, systems = [], markers.on(system_of(platform.name), platform.machine, platform.python)
    for line in Installed.at(installed.folder).requires or ():
        with suppress(InvalidRequirement):
            requirement = Requirement(line)
            if any(markers.holds(requirement.marker, systems, extra) for extra in ("", *extras)):
                requirement.marker = None
                found.append(requirement)
    return found
