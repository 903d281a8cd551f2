"""`gpu-env manifest`, and `--manifest`."""

import hashlib
import zipfile

import pytest

from gpu_env.catalog.kinds import load_catalog
from gpu_env.catalog.own_kind import site_manifest
from gpu_env.model.errors import InputError
from gpu_env.vendors.nvidia.components import component_of
from tests.support.wheels import build_wheel

FILES = {"nvidia/cublas/lib/libcublas.so.12": b"library", "nvidia/cublas/include/cublas.h": b"h"}


@pytest.fixture
def wheels(tmp_path):
    build_wheel(tmp_path / "wheels", "nvidia-cublas-cu12", "12.2.5", FILES)
    build_wheel(tmp_path / "wheels", "nvidia-cublas-cu12", "12.2.10", FILES)
    build_wheel(tmp_path / "wheels", "Our_Tools", "1.0", {"tools/a": b"a"}, "py3-none-any")
    (tmp_path / "wheels" / "._our_tools-1.0-py3-none-any.whl").write_bytes(b"macOS")
    return tmp_path / "wheels"


def test_a_site_kind_is_written_and_used(cli, wheels):
    cli("manifest", "--kind", "Site", "--cuda", "12.2", "-o", "new/site.toml", wheels)
    site = ("--manifest", "new/site.toml", "--driver", "535.104.05")

    plan = cli("resolve", *site, "--arch", "8.0", "--json").json
    cublas, tools = plan["wheels"]
    assert (plan["kind"], cublas["version"], tools["component"]) == ("site", "12.2.10", "our-tools")
    assert (
        cublas["sha256"] == hashlib.sha256((wheels / cublas["filename"]).read_bytes()).hexdigest()
    )
    assert (cublas["libraries"], cublas["glibc"]) == (["libcublas.so.12"], "2.17")

    kinds = cli("kinds", *site, "--arch", "3.5", "--json").json["kinds"]
    assert next(kind for kind in kinds if kind["kind"] == "site")["fits"] is False


def test_another_file_is_never_overwritten(cli, wheels, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[project]\n")
    cli("manifest", "--kind", "a", "--cuda", "12.2", "-o", "pyproject.toml", wheels, code=2)
    assert (tmp_path / "pyproject.toml").read_text() == "[project]\n"


def test_a_site_may_replace_our_kind_but_not_its_own(cli, wheels, tmp_path):
    for cuda in ("12.1", "12.2"):
        cli("manifest", "--kind", "cu121", "--cuda", cuda, "-o", f"{cuda}.toml", wheels)
    assert load_catalog([tmp_path / "12.2.toml"] * 2)["cu121"].cuda == "12.2"
    with pytest.raises(InputError, match=r"12\.1\.toml"):
        load_catalog([tmp_path / "12.1.toml", tmp_path / "12.2.toml"])


def add_unrecorded_member(wheel):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("nvidia/extra", "x")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda wheel: wheel.write_bytes(wheel.read_bytes()[:-30]), "not a zip file"),
        (lambda wheel: zipfile.ZipFile(wheel, "w").close(), "0 RECORD files"),
        (lambda wheel: wheel.rename(wheel.with_name("cublas (1).whl")), "not a plain file name"),
        (lambda wheel: wheel.rename(wheel.with_name("a-1-py3-none-win32.whl")), "no platform"),
        (lambda wheel: wheel.unlink(), "holds no .whl file"),
        (add_unrecorded_member, "disagree about 'nvidia/extra'"),
    ],
)
def test_a_faulty_wheel_is_refused(tmp_path, catalog, spoil, cause):
    spoil(build_wheel(tmp_path, "nvidia-cublas", "1", FILES))
    with pytest.raises(InputError) as refused:
        site_manifest("site", "13.0", [tmp_path], catalog)
    assert cause in refused.value.cause


@pytest.mark.parametrize(("kind", "cuda"), [("auto", "12.2"), ("../x", "12.2"), ("site", "12")])
def test_a_bad_kind_or_release_is_refused(wheels, catalog, kind, cuda):
    with pytest.raises(InputError, match="cannot use --"):
        site_manifest(kind, cuda, [wheels], catalog)


@pytest.mark.parametrize(
    ("project", "component"),
    [
        ("nvidia_cuda_runtime_cu11", "runtime"),
        ("nvidia-cublas", "cublas"),
        ("nvidia-nvml-dev-cu12", "nvml"),
        ("pocl-binary-distribution", "pocl"),
        ("cuda-tools-cu12", "cuda-tools-cu12"),
    ],
)
def test_a_component_is_named_after_its_project(project, component):
    assert component_of(project) == component


def test_wheels_of_two_cuda_majors_make_no_kind(cli, tmp_path):
    for major in (11, 12):
        build_wheel(tmp_path / "both", f"nvidia-cublas-cu{major}", f"{major}.1", {"a": b"1"})
    result = cli("manifest", "--kind", "site", "--cuda", "11.8", "-o", "new.toml", "both", code=2)
    assert "nvidia-cublas-cu11 and nvidia-cublas-cu12" in result.err
