"""Every signature and constant that we call through ctypes, held against NVIDIA's own headers.

The compiler is the judge. Only the headers are fetched, by Range, from the pinned wheels.
"""

import functools
import importlib
import itertools
import pkgutil
import re
import subprocess
from dataclasses import replace

import pytest

from gpu_env.catalog.kinds import load_catalog
from gpu_env.checks.cuda.api import cublas, cudnn
from gpu_env.checks.cuda.api.binding import Api
from gpu_env.checks.cuda.registry import OPTIONAL, can_call
from gpu_env.fetch.config import load_network_config
from gpu_env.vendors.nvidia.status_codes import CAUSES
from tests.support.needs import require
from tools.manifests.index import Index, open_remote

pytestmark = pytest.mark.index

KINDS = ["cu118", "cu117", "cu124", "cu130", "cu135"]
COMMON = ("runtime", "nvcc", "crt", "cccl", "cublas", "cusparse")
HEADER = re.compile(r"(?:nvidia/)?\w+/include/((?:crt/|cutensor/|nvcomp/|nv/).+|[^/]+\.h(?:pp)?)")

PRELUDE = r"""
#include <string_view>
#include <type_traits>
template <class T> constexpr char letter =
    std::is_pointer_v<T> ? 'p'
    : std::is_same_v<T, double> ? 'd'
    : std::is_class_v<T> && sizeof(T) == 64 && alignof(T) == 4 ? 'o'
    : !std::is_integral_v<T> && !std::is_enum_v<T> ? '?'
    : sizeof(T) == 4 ? 'i' : sizeof(T) == 8 ? 'q' : '?';
template <class R, class... A> constexpr bool takes(R (*)(A...), std::string_view letters) {
    const char found[] = {letter<R>, letter<A>..., 0};
    return letters == found;
}
"""


def bindings():
    modules = [
        importlib.import_module(found.name)
        for package in map(
            importlib.import_module, ("gpu_env.checks.cuda.api", "gpu_env.checks.cuda.gpu")
        )
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    ]
    return [module for module in modules if isinstance(getattr(module, "API", None), Api)]


def constants(module):
    pattern = re.compile(r"(CU|NV)[A-Z]*_\w+")
    return {name: value for name, value in vars(module).items() if pattern.fullmatch(name)}


def claims(api, values):
    signatures = {name: "i" + letters.replace(" ", "") for name, letters in api.functions.items()}
    if api.status_name:
        signatures[api.status_name] = "pi"
    return [
        *(f'takes({name}, "{letters}")' for name, letters in signatures.items()),
        *(f"{name} == {value}" for name, value in values.items()),
        *(f"std::is_pointer_v<decltype({name})>" for name in api.handles),
    ]


def wheels(kind, *components):
    candidates = load_catalog()[kind].candidates
    linux = [c.wheel for c in candidates if "linux-x86_64" in c.platforms]
    return [wheel for wheel in linux if wheel.component in components]


@pytest.fixture(scope="module")
def complaints(tmp_path_factory):
    """What the compiler says against some claims, given one wheel of a kind."""
    require("g++")
    index = Index(load_network_config().indexes[0])

    @functools.cache
    def headers(name, filename):
        folder = tmp_path_factory.mktemp("include")
        (published,) = (file for file in index.wheels(name) if file.filename == filename)
        with open_remote(published) as archive:
            for member in archive.namelist():
                if match := HEADER.fullmatch(member):
                    (folder / match[1]).parent.mkdir(parents=True, exist_ok=True)
                    (folder / match[1]).write_bytes(archive.read(member))
        return folder

    def compile_claims(kind, wheel, names, statements):
        folders = [headers(w.name, w.filename) for w in (wheel, *wheels(kind, *COMMON))]
        lines = [f"#include <{name}>" for name in names] + [PRELUDE]
        lines += [f'static_assert({claim}, R"({claim})");' for claim in statements]
        done = subprocess.run(
            ["g++", "-std=c++17", "-w", "-fsyntax-only", "-H", "-xc++", "-"]
            + [f"-I{folder}" for folder in folders],
            input="\n".join(lines),
            capture_output=True,
            text=True,
        )
        assert f". {folders[0]}/{names[0]}" in done.stderr, "another header answered"
        errors = [line for line in done.stderr.splitlines() if "error:" in line]
        assert bool(errors) == bool(done.returncode), done.stderr
        return errors

    return compile_claims


def cases():
    """Each binding with each kind. An optional library may be absent from one."""
    for module, kind in itertools.product(bindings(), KINDS):
        component = module.API.component
        if component not in OPTIONAL or wheels(kind, component):
            marks = [] if kind == KINDS[0] else [pytest.mark.slow]
            yield pytest.param(module, kind, marks=marks, id=f"{component}-{kind}")


@pytest.mark.parametrize(("module", "kind"), list(cases()))
def test_signatures_and_constants(complaints, kind, module):
    api = module.API
    component = "runtime" if api.component == "driver" else api.component
    candidates = list(filter(can_call, wheels(kind, component)))
    assert candidates
    for wheel in candidates:
        assert not complaints(kind, wheel, [api.header], claims(api, constants(module))), wheel


@pytest.mark.parametrize("component", [name for name, versions in OPTIONAL.items() if versions])
def test_these_kinds_hold_every_pinned_release_of_an_optional_library(component):
    def filenames(kinds):
        return {wheel.filename for kind in kinds for wheel in wheels(kind, component)}

    assert filenames(KINDS) == filenames(load_catalog())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cu124", "cu130"])
def test_nvcomps_options_start_with_the_back_end(complaints, kind):
    claim = "offsetof(nvcompBatchedDeflateDecompressOpts_t, backend) == 0"
    for wheel in wheels(kind, "nvcomp"):
        assert not complaints(kind, wheel, ["nvcomp.h"], [claim, "nvcompSuccess == 0"])


def test_cudnn_8_and_9_are_both_covered_with_their_own_statuses(complaints):
    old, new = cudnn.API.wrong_arch
    statuses = {
        "8": f"CUDNN_STATUS_ARCH_MISMATCH == {old}",
        "9": f"CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH == {new}",
    }
    by_major = {wheel.version[0]: wheel for wheel in wheels("cu118", "cudnn")}
    for major, claim in statuses.items():
        assert not complaints("cu118", by_major[major], ["cudnn.h"], [claim])


def test_status_codes(complaints):
    statements = [f"{name} == {code}" for code, cause in CAUSES.items() for name in cause.names]
    (runtime,) = wheels("cu118", "runtime")
    assert not complaints("cu118", runtime, ["cuda.h", "driver_types.h"], statements)


def test_a_wrong_signature_or_constant_is_caught(complaints):
    wrong = replace(cublas.API, functions={"cublasSaxpy_v2": "p q p pi pi", "cublasCreate_v2": ""})
    (wheel,) = wheels("cu118", "cublas")
    errors = complaints("cu118", wheel, [wrong.header], claims(wrong, {"CUBLAS_OP_T": 2}))
    assert len(errors) == 3
