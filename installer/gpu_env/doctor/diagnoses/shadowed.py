"""The wrong copy of a library wins, or two copies share one process."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from gpu_env.doctor.diagnoses import environment_fixes, starting
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.diagnoses.phrases import BECAUSE
from gpu_env.model.finding import Finding
from gpu_env.model.program import Copy, Dependency, Load, Program, Rival
from gpu_env.model.steps import Steps, ours
from gpu_env.vendors.nvidia import sonames

_ID = "library-shadowed"


@dataclass(frozen=True)
class _Contest:
    link: Dependency
    winner: Copy
    loser: Copy
    harm: str | None


def beaten_copies(evidence: Evidence) -> Iterator[Finding]:
    """One finding for each folder that wins, since one change of the path mends all of it."""
    for program in evidence.programs:
        by_folder: dict[str, list[_Contest]] = defaultdict(list)
        for contest in _contests(program):
            by_folder[contest.winner.folder].append(contest)
        for contests in by_folder.values():
            worst = max(contests, key=lambda contest: contest.harm is not None)
            winner = worst.winner.path
            summary = f"{winner} wins over {worst.loser.path}, {BECAUSE[worst.link.rule]}; "
            summary += worst.harm or "the program came with the latter, and may need it"
            if others := len({contest.link.name for contest in contests}) - 1:
                summary += f" (and so for {others} more in that folder)"
            fix = _fix(evidence, program, worst.link, [contest.loser for contest in contests])
            yield Finding(_ID, "fail" if worst.harm else "warn", summary, fix, winner)


def mixed_cudnn(evidence: Evidence) -> Iterator[Finding]:
    """Parts of one cuDNN that lie in two folders, where neither holds them all."""
    for program in evidence.programs:
        if pair := next(filter(None, map(_split_cudnn, program.loads)), None):
            places = (f"{link.found.path}, {BECAUSE[link.rule]}" for link in pair if link.found)
            summary = f"cuDNN's parts come from two places: {', and '.join(places)}"
            # Any part that stayed on an RPATH would mix with ours in turn.
            parts = [link for _, link in program.links() if _is_cudnn(link)]
            yield Finding(_ID, "fail", summary, environment_fixes.install(evidence, program, parts))


def loaded_twice(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        if pair := next(filter(None, map(_twice, program.loads)), None):
            links, preloads = starting.one_copy(program)
            fix = links + starting.with_variable(program, "LD_PRELOAD", preloads)
            if not (preloads and evidence.environ.get("GPU_ENV")):
                fix = environment_fixes.install(evidence, program, [])
            summary = f"{pair[0].path} and {pair[1].path} both load, each with a state of its own"
            yield Finding(_ID, "warn", summary, fix, pair[0].path)


DIAGNOSES = (beaten_copies, mixed_cudnn, loaded_twice)


def _contests(program: Program) -> Iterator[_Contest]:
    for load, link in program.links():
        if link.found and link.rival:
            harm = _harm(load, link, link.rival)
            if harm or program.form != "host":
                yield _Contest(link, link.found, link.rival.copy, harm)


def _harm(load: Load, link: Dependency, rival: Rival) -> str | None:
    if rival.symbols:
        return f"it lacks {rival.symbols[0]}, which {link.requester} needs"
    for other in filter(_is_cudnn, load.links if _is_cudnn(link) else ()):
        if other.found and other.found.folder == rival.copy.folder:
            return f"so {other.found.path} gets a part of another cuDNN"
    return None


def _is_cudnn(link: Dependency) -> bool:
    return link.name.startswith("libcudnn")


def _split_cudnn(load: Load) -> tuple[Dependency, Dependency] | None:
    firsts: dict[str, tuple[str, Dependency]] = {}
    for link in load.links:
        if link.found and link.name.startswith("libcudnn_") and not (link.rival or link.has_twin):
            folder = os.path.dirname(link.found.real)
            first_folder, first = firsts.setdefault(link.name.partition(".so")[2], (folder, link))
            if folder != first_folder:
                return first, link
    return None


def _twice(load: Load) -> tuple[Copy, Copy] | None:
    first: dict[str, Copy] = {}
    for link in load.links:
        # auditwheel gives a wheel copies of its own, which are meant to load beside others.
        if not link.found or link.found.folder.endswith(".libs"):
            continue
        if (library := sonames.parse(link.name)) and library.major:
            earlier = first.setdefault(library.plain, link.found)
            if earlier.real != link.found.real:
                return earlier, link.found
    return None


def _fix(evidence: Evidence, program: Program, link: Dependency, losers: list[Copy]) -> Steps:
    if link.rule == "preload" and program.linked and program.environment:
        return ours("unlink", program.environment)
    if link.rule in ("RPATH", "LD_PRELOAD"):
        paths = dict.fromkeys(copy.path for copy in losers)
        return starting.with_variable(program, "LD_PRELOAD", ":".join(paths))
    return starting.put_first(evidence, [copy.folder for copy in losers], program)
