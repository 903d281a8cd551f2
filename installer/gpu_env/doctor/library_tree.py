"""Which file answers for each GPU library of a program, and why, as a tree and as data."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from gpu_env.doctor.diagnoses.phrases import BECAUSE, printable
from gpu_env.model.program import Dependency, Program
from gpu_env.vendors.nvidia.sonames import is_gpu_library, majors_differ

_MAX_DEPTH = 50
_SCREEN = 12

_Node = tuple[str, list["_Node"]]


def tree(program: Program, blamed: Collection[str] | None = None) -> list[str]:
    """Each answer is shown once, under the first file that asks. Other libraries are left out.

    With `blamed`, so are those that are in order and not at one of these paths.
    """

    def is_wanted(link: Dependency) -> bool:
        if not is_gpu_library(link.name):
            return False
        if blamed is None or not link.found or link.rival or link.found.path in blamed:
            return True
        return majors_differ(link.name, link.found.soname or link.found.real)

    shown: set[tuple[str, str | None]] = set()
    nodes: list[_Node] = []
    for load in program.loads:
        asked: dict[str, list[Dependency]] = defaultdict(list)
        for link in load.links:
            key = link.name, _answer(link)
            if not (is_gpu_library(link.name) and key in shown):
                asked[link.requester].append(link)
                shown.add(key)
        children = _branches(program, asked, load.root, 0, is_wanted)
        if load.root in ("", program.path):
            nodes += children
        elif children:
            nodes.append((_short(program, load.root), children))
    lines = list(_draw(nodes, ""))
    if blamed is not None and len(lines) > _SCREEN:
        lines[_SCREEN:] = [f"and {len(lines) - _SCREEN:,} more lines, which --tree shows"]
    return [printable(line) for line in (_base(program), *lines)] if nodes else []


def to_json(program: Program) -> dict[str, Any]:
    links = (link for _, link in program.links() if is_gpu_library(link.name))
    rows = dict.fromkeys((k.name, _answer(k), k.rule, k.requester) for k in links)
    keys = ("name", "path", "rule", "requester")
    return {"path": program.path, "libraries": [dict(zip(keys, row, strict=True)) for row in rows]}


def _answer(link: Dependency) -> str | None:
    return link.found.path if link.found else None


def _base(program: Program) -> str:
    """The folder that paths in the tree start from."""
    inner = [site_dir for site_dir in program.site_dirs if site_dir.startswith(f"{program.path}/")]
    return inner[0] if len(inner) == 1 else program.path


def _branches(
    program: Program,
    asked: dict[str, list[Dependency]],
    file: str,
    depth: int,
    is_wanted: Callable[[Dependency], bool],
) -> list[_Node]:
    nodes = []
    for link in asked.pop(file, []) if depth < _MAX_DEPTH else []:
        children = (
            _branches(program, asked, link.found.path, depth + 1, is_wanted) if link.found else []
        )
        if children or is_wanted(link):
            nodes.append((_label(program, link), children))
    return nodes


def _label(program: Program, link: Dependency) -> str:
    notes = [] if link.how == "needed" else ["opened at run time"]
    if link.found:
        answer = _short(program, link.found.path)
        notes.insert(0, BECAUSE[link.rule])
    else:
        answer = str(link.obstacle or "not found")
    if link.rival:
        notes.append(f"ahead of {_short(program, link.rival.copy.path)}")
    return f"{link.name} => {answer}" + (f" ({'; '.join(notes)})" if notes else "")


def _short(program: Program, path: str) -> str:
    return path.removeprefix(f"{_base(program)}/")


def _draw(nodes: list[_Node], indent: str) -> Iterator[str]:
    for number, (label, children) in enumerate(nodes, 1):
        is_last = number == len(nodes)
        yield f"{indent}{'`' if is_last else '|'}-- {label}"
        yield from _draw(children, indent + ("    " if is_last else "|   "))
