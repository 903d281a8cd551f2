"""The manifests and the driver table that we ship."""

import re

import pytest

from gpu_env.catalog import kinds as catalog_module
from gpu_env.catalog import manifest_file
from gpu_env.catalog.kinds import SHIPPED
from gpu_env.catalog.manifest_file import manifest_text
from gpu_env.model.request import Choice
from gpu_env.model.versions import numbers
from gpu_env.resolver.choose import resolve
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.drivers import cuda_for_driver
from tests.support.hosts import host
from tools.every_kind import all_variants, variants


def pins(catalog, choice):
    return " ".join(f"{w.component}={w.version}" for w in resolve(catalog, [host()], choice).wheels)


def test_the_default_cu118_set(catalog):
    assert pins(catalog, Choice("cu118")) == (
        "runtime=11.8.89 nvrtc=11.8.89 nvcc=11.8.89 cublas=11.11.3.6 cudnn=9.1.0.70 "
        "cufft=10.9.0.58 curand=10.3.0.86 cusolver=11.4.1.48 cusparse=11.7.5.86 nvtx=11.8.86"
    )


def test_cu130_is_what_a_pytorch_2_11_venv_holds(catalog):
    only = ("runtime", "nvrtc", "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse")
    assert pins(catalog, Choice("cu130", only=only)) == (
        "runtime=13.0.96 nvrtc=13.0.88 nvjitlink=13.0.88 cublas=13.1.0.3 cudnn=9.19.0.56 "
        "cufft=12.0.0.61 curand=10.4.0.35 cusolver=12.0.4.66 cusparse=12.6.3.3"
    )


def test_of_two_builds_the_later_is_pinned(catalog):
    cudnn = resolve(catalog, [host()], Choice("cu117")).wheel("cudnn")
    assert cudnn.filename == "nvidia_cudnn_cu11-8.5.0.96-2-py3-none-manylinux1_x86_64.whl"


def test_each_file_is_named_after_its_kind_and_is_as_the_generator_writes_it(catalog):
    for kind, manifest in catalog.items():
        assert manifest.kind == kind
        _header, body = (SHIPPED / f"{kind}.toml").read_text().split("\n", 1)
        assert body == manifest_text(manifest)


def serves_another_program(wheel, earlier):
    """It has a soname that the earlier ones lack, or it is there for a bound that they miss."""
    if wheel.component in ("cudnn", "nccl"):
        return all(numbers(wheel.version) != numbers(other.version) for other in earlier)
    return not any(set(wheel.libraries) <= set(other.libraries) for other in earlier)


def test_some_target_or_program_reaches_every_candidate(catalog):
    for manifest in (manifest for manifest in catalog.values() if manifest.cuda):
        reached = {w for plan, _ in variants(manifest, manifest.components) for w in plan.wheels}
        offered = [c for c in manifest.candidates if "linux-x86_64" in c.platforms]
        for place, wheel in enumerate(candidate.wheel for candidate in offered):
            earlier = [c.wheel for c in offered[:place] if c.wheel.component == wheel.component]
            assert wheel in reached or (earlier and serves_another_program(wheel, earlier)), wheel


def test_the_check_of_every_kind_installs_every_cudnn(catalog, tmp_path):
    plans = all_variants(catalog["cu124"], (), tmp_path / "manifest.toml")
    assert [plan.versions["cudnn"] for plan, _ in plans] == ["9.1.0.70", "8.9.7.29", "9.10.2.21"]


def test_a_named_kind_that_fits_reads_one_manifest(monkeypatch):
    read, read_toml = [], manifest_file.read_toml
    catalog_module._read_shipped.cache_clear()
    monkeypatch.setattr(
        manifest_file,
        "read_toml",
        lambda path, **how: read.append(path.name) or read_toml(path, **how),
    )
    resolve(
        catalog_module.load_catalog(), [host("550.1", "8.0")], Choice("cu118", extras=("nccl",))
    )
    assert read == ["cu118.toml"]


@pytest.mark.parametrize(
    ("driver", "cuda"),
    [
        ("340.108", None),
        ("375.39", "8.0"),
        ("440", "10.2"),
        ("535.104.05", "12.2"),
        ("551.61", "12.4"),
        ("1000.1", "13.5"),
    ],
)
def test_cuda_for_driver(driver, cuda):
    assert cuda_for_driver(driver) == cuda


def test_cu121_has_a_cccl_that_holds_nv_target(catalog):
    assert pins(catalog, Choice("cu121", only=("cccl",))) == "cccl=12.3.101.post1"


def test_a_dll_with_a_version_is_known_as_its_components(catalog):
    wheels = (w for kind in catalog.values() for c in kind.candidates for w in c.wheels)
    owners = {name: wheel.component for wheel in wheels for name in wheel.libraries}
    numbered = {name for name in owners if re.search(r"_\d+\.dll$", name)}
    found = {name: sonames.parse_dll(name) for name in numbered}
    assert found["nvJitLink_120_0.dll"].version == (12,)
    others = ("cudart32_", "cudss_mtlayer_", "nvvm64_")  # 32-bit, a plugin, and a tool's own.
    assert all(found[name] or name.startswith(others) for name in numbered)
    assert all(library.component == owners[name] for name, library in found.items() if library)
