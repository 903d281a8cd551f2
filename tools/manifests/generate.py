"""From a recipe to a manifest."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packaging.version import Version

from gpu_env.catalog import describe
from gpu_env.model.host import PLATFORMS
from gpu_env.model.manifest import Candidate, Manifest
from gpu_env.model.versions import numbers
from gpu_env.vendors.nvidia import drivers
from gpu_env.vendors.nvidia.components import component_of
from tools.manifests.archives import Note, pin_archives
from tools.manifests.index import Index, Published, open_remote
from tools.manifests.recipes import Recipe, Recipes

TOOLKIT = "cuda-toolkit"
_CONNECTIONS = 6
# The CUDA 11.7 wheels declare these, and do not use them.
_NOT_NEEDED = ("setuptools", "wheel")


def generate(
    recipes: Recipes, recipe: Recipe, index: Index, old: Manifest | None = None, note: Note = print
) -> Manifest:
    """The conda packages of `old` are kept while they serve, so that a recipe is solved once."""
    pins = {**(_toolkit_pins(index, recipe.toolkit) if recipe.toolkit else {}), **recipe.pins}
    published = [
        wheel
        for component in recipes.components
        for project, versions in pins.items()
        if component_of(project) == component
        for version in versions
        for wheel in _one_per_platform(index, project, version)
        if recipes.platforms_without(component, version).isdisjoint(wheel.named.platforms)
    ]
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        wheels = list(pool.map(_pin, published))
    archives = [
        candidate
        for row in recipes.archives
        if recipe.kind in row.kinds
        for candidate in pin_archives(row, old, note)
    ]
    if unlisted := {c.wheel.component for c in archives} - set(recipes.components):
        raise ValueError(f"add {min(unlisted)} to `components`")
    candidates = sorted(
        archives + wheels, key=lambda c: recipes.components.index(c.wheel.component)
    )
    offered = {candidate.wheel.component for candidate in candidates}
    for candidate in candidates:
        if missing := set(candidate.requires) - offered:
            raise ValueError(f"{candidate.wheel.filename} needs {missing}, which is not offered")
    manifest = Manifest(recipe.kind, recipe.family, candidates=tuple(candidates))
    if recipe.cuda is None:
        return replace(manifest, default=manifest.components)
    # A cuDNN can exist for a platform that its toolkit never reached.
    served = {p for c in candidates if c.wheel.component == "runtime" for p in c.platforms}
    candidates = [candidate for candidate in candidates if served.issuperset(candidate.platforms)]
    archs = recipes.archs_of(recipe.cuda)
    for limit in recipes.limits:
        candidates = [limit.narrow(candidate, archs, candidates) for candidate in candidates]
    return replace(
        manifest,
        cuda=recipe.cuda,
        archs=archs,
        min_driver=drivers.min_driver(recipe.cuda),
        default=tuple(recipes.default_of(recipe.cuda)),
        candidates=tuple(candidates),
    )


def _toolkit_pins(index: Index, release: str) -> dict[str, list[str]]:
    """A pin reads `==X.*`, or is a range, whose lower bound is the release's own version."""
    with open_remote(_one_per_platform(index, TOOLKIT, release)[0]) as archive:
        return {
            requirement.name: [bound.version.removesuffix(".*")]
            for requirement in describe.requirements(archive)
            for bound in requirement.specifier
            if bound.operator in ("==", ">=")
        }


def _one_per_platform(index: Index, project: str, version: str) -> list[Published]:
    """A `.post` release stands in only where the version itself is yanked or absent."""
    wheels = [
        w for w in index.wheels(project) if Version(w.version.base_version) == Version(version)
    ]
    if not wheels:
        raise ValueError(f"the index has no wheel of {project} {version}, or it is yanked")
    best = (
        max((w for w in wheels if platform in w.named.platforms), key=_preference, default=None)
        for platform in PLATFORMS
    )
    return list(dict.fromkeys(filter(None, best)))


def _preference(wheel: Published) -> tuple[object, ...]:
    """The build that pip would take, so that a venv's wheels can be adopted."""
    named = wheel.named
    return -(wheel.version.post or 0), numbers(named.glibc or "0"), named.build, wheel.filename


@functools.cache
def _pin(wheel: Published) -> Candidate:
    try:
        with open_remote(wheel) as archive:
            pinned = describe.describe_archive(archive, wheel.filename, wheel.sha256, wheel.size)
    except ValueError as error:
        raise ValueError(f"cannot pin {wheel.filename}: {error}") from error
    requires = tuple(name for name in pinned.requires if name not in _NOT_NEEDED)
    return replace(pinned, wheel=replace(pinned.wheel, blake2b=wheel.blake2b), requires=requires)


def proposals(recipes: Recipes, index: Index) -> Iterator[str]:
    """Releases of the toolkit that are newer than the recipes."""
    newest: dict[str, Version] = {}
    for version in sorted(wheel.version for wheel in index.wheels(TOOLKIT)):
        newest[f"{version.major}.{version.minor}"] = version
    by_cuda = {recipe.cuda: recipe for recipe in recipes.kinds if recipe.cuda}
    for cuda, version in newest.items():
        recipe = by_cuda.get(cuda)
        if numbers(cuda) > max(map(numbers, by_cuda)):
            kind = f"cu{version.major}{version.minor}"
            yield (
                f'CUDA {version} is new: add [kinds.{kind}] with cuda = "{cuda}", '
                f'toolkit = "{version}" and a cuDNN; check its archs, and its row in drivers.toml'
            )
        elif recipe and recipe.toolkit and version > Version(recipe.toolkit):
            held = f" (held: {recipe.held})" if recipe.held else ""
            yield f"{recipe.kind} could move from {recipe.toolkit} to {version}{held}"
