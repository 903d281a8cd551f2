"""The commands that install a solution with pip or uv."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpu_env.fetch import urls
from gpu_env.fetch.urls import project_url
from gpu_env.model.prefix_paths import is_inside
from gpu_env.model.project import Direct
from gpu_env.model.release import Release
from gpu_env.model.request import Sources
from gpu_env.model.steps import Run
from gpu_env.packages.indexes import Indexes
from gpu_env.packages.pins import Pin
from gpu_env.packages.resolving import applying, name_of
from gpu_env.packages.solving import Solution
from gpu_env.programs.source_trees import SourceTree

INSTALLERS = {"pip": ("pip", "install"), "uv": ("uv", "pip", "install")}


def commands(
    tool: str,
    solution: Solution,
    pins: Sequence[Pin],
    indexes: Indexes,
    sources: Sources,
    listings: Sequence[Path],
    extensions: Mapping[str, SourceTree],
) -> list[Run]:
    """`listings` are requirements files that an installer reads as we did.

    `extensions` build against PyTorch, so it must be there first.
    """
    project, start = solution.project, INSTALLERS[tool]
    where = source_options(tool, solution, indexes, sources, bool(listings))
    own = applying(project, solution.platform)
    pinned = {p.project: p.requirement for p in pins if not solution.releases[p.project].direct}
    if listings and any(declared.hashes for declared in own):
        pinned = {}  # pip would demand their hashes, and the file pins everything anyway.
    others = (d for d in own if name_of(d) not in pinned and not (listings and d.file))
    words = [
        *pinned.values(),
        *dict.fromkeys(str(d.requirement).partition(";")[0].strip() for d in others),
    ]
    if listings:
        words += [word for path in listings for word in ("-r", _short(str(path)))]
    else:
        direct = (direct for direct in project.direct if solution.platform.holds(direct.marker))
        words += [word for source in direct for word in _direct_words(source)]
    steps = [[*start, *words, *where]]
    if extensions:
        first = [line for name, line in pinned.items() if _is_gpu_wheel(solution.releases[name])]
        trees = extensions.values()
        inside = ["gpu-env", "exec", "--"] * any(tree.compiles_cuda for tree in trees)
        build = [*inside, *start, "--no-build-isolation", "--no-deps", *extensions]
        needed = dict.fromkeys(line for tree in trees for line in tree.build_requires)
        tools = [line for line in needed if not re.match(r"torch(?![\w.-])", line)]
        steps = [[*start, *first, *tools, *where], [*build, *where], *steps]
    return [Run(tuple(step)) for step in steps]


def _is_gpu_wheel(release: Release) -> bool:
    return bool(release.build) and not release.is_source


def source_options(
    tool: str, solution: Solution, indexes: Indexes, sources: Sources, by_file: bool
) -> list[str]:
    """Those that the installer would not find in its own settings."""
    project, options = solution.project, []
    if sources.index_url:
        options.append(("--index-url", sources.index_url))
    options += [("--find-links", str(folder)) for folder in sources.wheelhouses]
    for index in () if by_file else project.indexes:
        url = indexes.moved(index.url)
        if url and index.role != "explicit":
            is_default = index.role == "default" and not (
                sources.index_url or indexes.build_at(url)
            )
            option = "--find-links" if index.role == "links" else "--extra-index-url"
            options.append(("--index-url" if is_default else option, url))
    pages = [page for page in solution.pages if page.split("/")[-2] in solution.releases]
    for declared in applying(project, solution.platform):
        url = declared.index and indexes.for_requirement(declared.index)
        if url and url not in indexes.searched[-1:]:
            pages.append(project_url(url, name_of(declared)))
    # As an index, PyTorch's would give uv its old copies of NumPy and the like.
    for page in pages:
        folder = page.rstrip("/").rpartition("/")[0]
        options.append(("--find-links", page) if tool == "uv" else ("--extra-index-url", folder))
    pairs = ((option, urls.split_credentials(url)[0]) for option, url in options)
    words = [word for pair in dict.fromkeys(pairs) for word in pair]
    if tool == "uv" and indexes.like_pip and project.indexes:
        words += ["--index-strategy", "unsafe-best-match"]
    return words


def _direct_words(direct: Direct) -> list[str]:
    extras = f"[{','.join(direct.extras)}]" if direct.extras else ""
    if os.path.isabs(direct.location):
        path = _short(direct.location)
        path = path if path.startswith(".") or os.path.isabs(path) else f"./{path}"
        return [*(["-e"] if direct.editable else []), path + extras]
    url = urls.split_credentials(direct.written or direct.location)[0]
    return [f"{direct.name}{extras} @ {url}" if direct.name else url]


def _short(path: str) -> str:
    whole = os.path.abspath(path)
    return os.path.relpath(whole) if is_inside(whole, os.getcwd().rstrip(os.sep)) else whole
