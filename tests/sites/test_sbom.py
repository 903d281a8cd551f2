"""The bill of materials, as CycloneDX's own schema and a real scanner read it."""

import json
import os
import subprocess

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from rattler.package_streaming import extract

from gpu_env.catalog.licences import licence_of
from gpu_env.fetch.session import new_session
from tests.support.environments import real_wheelhouse
from tests.support.wheels import build_wheel
from tools.manifests.conda import Channel
from tools.manifests.recipes import Archives

REAL = ("--kind", "cu128", "--only", "runtime,nvml", "--force")
PACKAGES = {"nvidia-cuda-runtime-cu12", "nvidia-nvml-dev-cu12", "cuda-nvml-dev"}


@pytest.fixture(scope="module")
def wheels():
    return real_wheelhouse(*REAL)


@pytest.fixture(scope="module")
def syft(tmp_path_factory):
    folder = tmp_path_factory.mktemp("syft")
    (package,) = Channel().choose(Archives("syft", [], ["syft"]), "linux-x86_64", ())
    with new_session() as session:
        (folder / package.file_name).write_bytes(session.get(package.url, timeout=120).content)
    extract(folder / package.file_name, folder / "root")
    return folder / "root/bin/syft"


def valid(text):
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    return {component["name"]: component for component in json.loads(text)["components"]}


@pytest.mark.index
def test_each_real_package_has_its_purl_hash_and_licence(cli, wheels, catalog):
    cli("install", *REAL, "--wheelhouse", wheels, "--offline", "--no-smoke")
    text = cli("sbom").out
    components = valid(text)
    assert components.keys() == PACKAGES and cli("sbom").out == text
    runtime = components["nvidia-cuda-runtime-cu12"]
    pin = next(c.wheel for c in catalog["cu128"].candidates if "linux-x86_64" in c.platforms)
    assert runtime["purl"] == "pkg:pypi/nvidia-cuda-runtime-cu12@12.8.90"
    assert runtime["hashes"] == [{"alg": "SHA-256", "content": pin.sha256}]
    assert runtime["licenses"][0]["license"]["name"] == "NVIDIA Proprietary Software"
    assert components["cuda-nvml-dev"]["purl"].startswith("pkg:conda/cuda-nvml-dev@12.8.90?build=")


@pytest.mark.index
def test_syft_lists_an_export_with_no_option(syft, wheels, cli, tmp_path):
    cli("install", *REAL, "--wheelhouse", wheels, "--offline", "--no-smoke")
    cli("export", "out")
    assert valid((tmp_path / "out/sbom/gpu-env.cdx.json").read_text()).keys() == PACKAGES
    env = {"HOME": str(tmp_path), "PATH": os.defpath, "SYFT_CHECK_FOR_APP_UPDATE": "false"}
    for options in ([], ["--override-default-catalogers", "sbom-cataloger"]):
        command = [syft, "scan", f"dir:{tmp_path}/out", "-o", "json", *options]
        found = json.loads(subprocess.check_output(command, env=env))["artifacts"]
        assert {package["name"] for package in found} >= PACKAGES


def test_a_sites_own_package_names_its_licence_file(cli, tmp_path):
    wheels = tmp_path / "wheels"
    build_wheel(wheels, "lab-kernels", "1.0", {"lab/lib/libk.so.1": b"1"})
    cli("manifest", "--kind", "lab", "--cuda", "12.4", "-o", "lab.toml", wheels)
    choice = ("--manifest", "lab.toml", "--kind", "lab", "--force")
    cli("install", *choice, "--wheelhouse", wheels, "--offline", "--no-smoke")
    licence = valid(cli("sbom").out)["lab-kernels"]["licenses"][0]["license"]
    assert licence["name"] == "See licenses/lab-kernels/License.txt"


def test_every_shipped_package_has_a_licence(catalog):
    linux = (c for m in catalog.values() for c in m.candidates if "linux-x86_64" in c.platforms)
    assert [wheel.filename for c in linux for wheel in c.wheels if not licence_of(wheel)] == []
