"""The newest builds that fit some hosts, and go together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpu_env.model.errors import NoFitError
from gpu_env.model.host import Host
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.programs.packages.builds import Build
from gpu_env.programs.packages.companions import Companion
from gpu_env.resolver import fit
from gpu_env.resolver.builds.asked import Asked
from gpu_env.resolver.builds.judge import Judge

Chosen = Mapping[str, Build | Companion]


@dataclass(frozen=True)
class _Family:
    """A build of a package, and what was chosen beside it of its followers and companions."""

    build: Build
    others: Chosen

    @property
    def versions(self) -> list[Version]:
        """A follower's counts first, or the newest PyTorch would get an ancient vLLM."""
        followers = [other for other in self.others.values() if isinstance(other, Build)]
        return [build.version for build in (*followers, self.build)]


def search(every: Mapping[str, Asked], judge: Judge) -> Chosen | None:
    """They share one CUDA major if they can. If not, one that brings its own CUDA may differ."""
    leaders = [asked for asked in every.values() if not asked.leader]
    options = [_families(leader, every, judge) for leader in leaders]
    if not all(options):
        return None
    taken = _sharing(options)
    if taken is None:
        apart = [own for own in options if own[0].build.package.own_wheels == "always"]
        taken = _sharing([own for own in options if own not in apart])
        if taken is None:
            return None
        taken += [own[0] for own in apart]
    chosen: dict[str, Build | Companion] = {}
    for family in taken:
        chosen |= {family.build.package.name: family.build, **family.others}
    return chosen


def is_ahead(build: Build, hosts: Sequence[Host]) -> bool:
    return any(host.cuda and numbers(host.cuda) < numbers(build.cuda) for host in hosts)


def _sharing(options: Sequence[Sequence[_Family]]) -> list[_Family] | None:
    """Of the CUDA majors that have one of each, the one whose builds are newest."""
    if not options:
        return []
    best = [{major(family.build.cuda): family for family in reversed(own)} for own in options]
    majors = sorted(set(best[0]).intersection(*best), reverse=True)

    def merit(families: Sequence[_Family]) -> tuple[list[list[Version]], int]:
        from_pypi = sum(family.build.index_url is None for family in families)
        return [family.versions for family in families], from_pypi

    return max(([own[cuda] for own in best] for cuda in majors), key=merit, default=None)


def _families(leader: Asked, every: Mapping[str, Asked], judge: Judge) -> list[_Family]:
    """The best comes first."""
    builds = _fitting(leader, judge)
    partners = {
        name: dict(_partners(asked, builds, judge))
        for name, asked in every.items()
        if asked.leader == leader.name
    }
    families = [
        _Family(build, {name: own[place] for name, own in partners.items()})
        for place, build in enumerate(builds)
        if all(place in own for own in partners.values())
    ]

    def merit(family: _Family) -> tuple[object, ...]:
        """PyPI's; else the newest CUDA that the drivers support in full; else the oldest."""
        build = family.build
        ahead = is_ahead(build, judge.hosts)
        release = int(build.release) * (-1 if ahead else 1)
        return family.versions, build.index_url is None, not ahead, release

    return sorted(families, key=merit, reverse=True)


def _fitting(asked: Asked, judge: Judge) -> list[Build]:
    return [build for build in asked.builds() if not judge.objection(build)]


def _partners(
    asked: Asked, builds: Sequence[Build], judge: Judge
) -> Iterator[tuple[int, Build | Companion]]:
    """By its place, each build that has one, with the newest of `asked` that goes with it."""
    if asked.is_companion:
        releases = [release for release in asked.releases() if judge.has_wheel(release.pythons)]
        labels = asked.labels
        for place, build in enumerate(builds):
            release = next((own for own in releases if own.goes_with(build)), None)
            if release and labels <= {build.label}:
                yield place, release
        return
    followers = [(own, SpecifierSet(own.pin)) for own in _fitting(asked, judge)]
    for place, build in enumerate(builds):
        for follower, pin in followers:
            if major(follower.cuda) == major(build.cuda) and build.version in pin:
                yield place, follower
                break


def refusal(every: Mapping[str, Asked], judge: Judge) -> NoFitError:
    """Name the one requirement at fault, else the pair, else all that disagree."""
    where = fit.named(judge.hosts)
    loosen = "allow other versions, and `gpu-env advise` names those that fit"
    for asked in every.values():
        if not asked.is_companion and not _fitting(asked, judge):
            cause = _nearest_objection(asked.builds(), judge)
            return NoFitError(f"no build of {asked} fits {where}", cause=cause, hint=loosen)
    for asked in (asked for asked in every.values() if asked.leader):
        leader = every[asked.leader or ""]
        if not any(_partners(asked, _fitting(leader, judge), judge)):
            message = f"no build of {leader} that goes with {asked} fits {where}"
            return NoFitError(message, cause=_apart(asked, leader, judge), hint=loosen)
    offers = []
    for leader in (asked for asked in every.values() if not asked.leader):
        families = _families(leader, every, judge)
        if not families:
            others = [str(asked) for asked in every.values() if asked.leader == leader.name]
            cause = f"{listed(others)} need different builds of {leader.name}"
            break
        majors = sorted({str(major(family.build.cuda)) for family in families})
        offers.append(f"{leader} fits with CUDA {listed(majors, 'or')}")
    else:
        cause = f"these packages must use the same major version of CUDA: {'; '.join(offers)}"
    return NoFitError(
        f"no builds of {listed(every)} agree on {where}",
        cause=cause,
        hint="allow other versions, or give each of them a venv of its own",
    )


def _nearest_objection(builds: Sequence[Build], judge: Judge) -> str:
    """Of one that only the lack of an index rules out, else of the newest."""
    with_index = Judge(judge.catalog, judge.hosts, judge.python, has_index=True)
    nearest = next((build for build in builds if not with_index.objection(build)), builds[0])
    return str(judge.objection(nearest))


def _apart(asked: Asked, leader: Asked, judge: Judge) -> str:
    builds = leader.builds()
    if partners := [builds[place] for place, _ in _partners(asked, builds, judge)]:
        return _nearest_objection(partners, judge)
    newest = asked.releases()[0] if asked.is_companion else _fitting(asked, judge)[0]
    subject = f"{newest.project} {newest.version}"
    if not judge.has_wheel(newest.pythons):
        return f"{subject} has no wheel for Python 3.{judge.python}"
    cuda = f" for CUDA {newest.cuda}" if newest.cuda else ""
    return f"{subject}{cuda} needs {leader.name}{newest.pin}"
