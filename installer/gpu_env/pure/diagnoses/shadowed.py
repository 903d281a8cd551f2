"""The wrong copy of a library wins, or two copies share one process."""

import os
from collections import defaultdict
from collections.abc import Iterator

from gpu_env.model.finding import Finding, Status
from gpu_env.model.program import Copy, Link, Load, Program, Rival
from gpu_env.pure import sonames
from gpu_env.pure.diagnoses import fixes
from gpu_env.pure.diagnoses.evidence import Evidence
from gpu_env.pure.library_tree import BECAUSE

_ID = "library-shadowed"


def beaten_copies(evidence: Evidence) -> Iterator[Finding]:
    """One finding for each folder that wins, since one change of the path mends all of it."""
    for program in evidence.programs:
        by_folder: dict[str, list[tuple[Link, Copy, Rival]]] = defaultdict(list)
        for _, link in program.links():
            if link.found and link.rival:
                by_folder[link.found.folder].append((link, link.found, link.rival))
        for contests in by_folder.values():
            link, winner, rival = max(contests, key=lambda one: _harm(one[0], one[2]) is not None)
            harm = _harm(link, rival)
            status: Status = "fail" if harm else "warn"
            summary = f"{winner.path} wins over {rival.copy.path}, {BECAUSE[link.rule]}; "
            summary += harm or "the program came with the second, and may not work with the first"
            if others := len({one.name for one, *_ in contests}) - 1:
                summary += f" ({others} more from that folder win too)"
            losers = [one.copy for *_, one in contests]
            yield Finding(_ID, status, summary, _fix(evidence, program, link, losers), winner.path)


def mixed_cudnn(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        for load in program.loads:
            parts = [(link, link.found) for link in load.links if link.found and _is_part(link)]
            folders = {_identity(link, copy): (link, copy) for link, copy in parts}
            if len(folders) > len({major for major, _ in folders}) and not any(
                link.rival for link, _ in parts
            ):
                (link, one), *_, (other_link, other) = folders.values()
                summary = (
                    f"cuDNN's parts come from two places: {one.path}, {BECAUSE[link.rule]}, "
                    f"and {other.path}, {BECAUSE[other_link.rule]}"
                )
                fix = fixes.install(evidence, program, [link for link, _ in parts])
                yield Finding(_ID, "fail", summary, fix, one.path)
                break


def loaded_twice(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        if pair := next(filter(None, map(_twice, program.loads)), None):
            steps, preloads = fixes.one_copy(program)
            fix = " && ".join(
                [*steps, fixes.with_variable(program, "LD_PRELOAD", ":".join(preloads))]
            )
            if not (preloads and evidence.environ.get("GPU_ENV")):
                fix = fixes.install(evidence, program, [])
            summary = f"{pair[0].path} and {pair[1].path} both load, each with a state of its own"
            yield Finding(_ID, "warn", summary, fix, pair[0].path)


DIAGNOSES = (beaten_copies, mixed_cudnn, loaded_twice)


def _is_part(link: Link) -> bool:
    library = sonames.parse(link.name)
    return library is not None and library.stem.startswith("cudnn_")


def _identity(link: Link, copy: Copy) -> tuple[str, str]:
    return link.name.partition(".so")[2], os.path.dirname(copy.real)


def _harm(link: Link, rival: Rival) -> str | None:
    if rival.symbols:
        return f"it lacks {rival.symbols[0]}, which {link.requester} needs"
    if _is_part(link) and rival.copy.folder == os.path.dirname(link.requester):
        return f"so {link.requester} gets a part of another cuDNN"
    return None


def _twice(load: Load) -> tuple[Copy, Copy] | None:
    first: dict[str, Copy] = {}
    for link in load.links:
        if link.found and (library := sonames.parse(link.name)) and library.major:
            earlier = first.setdefault(library.plain, link.found)
            if earlier.real != link.found.real:
                return earlier, link.found
    return None


def _fix(evidence: Evidence, program: Program, link: Link, losers: list[Copy]) -> str:
    if link.rule == "preload" and program.linked and program.environment:
        return fixes.unlink(program.environment)
    if link.rule in ("RPATH", "LD_PRELOAD"):
        paths = dict.fromkeys(copy.path for copy in losers)
        return fixes.with_variable(program, "LD_PRELOAD", ":".join(paths))
    return fixes.put_first(evidence, [copy.folder for copy in losers], program)
