"""The static builds of NVIDIA's libraries. That of NAME is the component NAME-static."""

from collections.abc import Collection

STATIC = "static"
"""The component that brings them, for the kind's default libraries and for the others in a plan."""
_LIBRARIES = (
    "nvrtc", "nvjitlink", "cublas", "cufft", "curand", "cusolver", "cusparse",
    "cufile", "cupti", "npp", "nvfatbin", "nvjpeg",
)  # fmt: skip
BUILDS = {library: f"{library}-{STATIC}" for library in _LIBRARIES}
COMPONENTS = (STATIC, *BUILDS.values())


def gaps(components: Collection[str], usual: Collection[str]) -> list[str]:
    """Where `static` is among the components, the libraries whose static build is not."""
    if STATIC not in components:
        return []
    wanted = (library for library in BUILDS if library in components or library in usual)
    return [library for library in wanted if BUILDS[library] not in components]
