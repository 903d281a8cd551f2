"""Advising on the rest of a project, where a server that only it names does not answer."""

from dataclasses import replace

from gpu_env.fetch import urls
from gpu_env.fetch.urls import local_path
from gpu_env.model.errors import FetchError
from gpu_env.model.project import Direct, Project
from gpu_env.packages.indexes import Indexes, NoAnswer
from gpu_env.packages.remote import size_of
from gpu_env.packages.resolving import name_of, wheel_of
from gpu_env.system.threads import Pool

_AT_ONCE = 8


def without_unreachable(project: Project, indexes: Indexes) -> tuple[Project, dict[str, str]]:
    """Also what was left out, with why. PyTorch's index stays, since the table knows its builds."""

    def is_silent(url: str) -> bool:
        own = indexes.for_requirement(url)
        try:
            if own and not indexes.build_at(own):
                indexes.check("pip", [own])
        except NoAnswer:
            return True
        return False

    def cannot_be_read(direct: Direct) -> bool:
        wheel = wheel_of(direct)
        try:
            if wheel and wheel.file and not local_path(wheel.file.url):
                size_of(wheel.file, indexes)
        except FetchError:
            return True
        return False

    used = {declared.index for declared in project.requirements}
    side = [
        i.url
        for i in project.indexes
        if i.role != "default" and (i.role != "explicit" or i.url in used)
    ]
    with Pool(_AT_ONCE) as pool:
        answers, wheels = pool.map(is_silent, side), pool.map(cannot_be_read, project.direct)
        silent = [url for url, is_so in zip(side, answers, strict=True) if is_so]
        lost = [direct for direct, is_so in zip(project.direct, wheels, strict=True) if is_so]
    left_out = {urls.shown(url): "it does not answer, and may hold other builds" for url in silent}
    names = [name_of(declared) for declared in project.requirements if declared.index in silent]
    names += [wheel.name for wheel in map(wheel_of, lost) if wheel]
    left_out |= dict.fromkeys(names, "its server does not answer")
    rest = replace(
        project,
        indexes=tuple(index for index in project.indexes if index.url not in silent),
        requirements=tuple(d for d in project.requirements if name_of(d) not in names),
        direct=tuple(direct for direct in project.direct if direct not in lost),
    )
    return rest, left_out
