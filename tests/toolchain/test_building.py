"""Which compiler a venv gets, for which GPUs, and with which of its own files."""

from dataclasses import replace

import pytest

from gpu_env.model.errors import NoFitError
from gpu_env.model.request import Choice, Target
from gpu_env.operations.programs.building import Packages, plan_build
from gpu_env.programs.loader.paths import read_loader_paths
from gpu_env.toolchain.gpu_targets import target_variables
from gpu_env.toolchain.libstdcxx import link_variables
from gpu_env.toolchain.venv_files import wheel_files
from tests.support.execs import script
from tests.support.torch_extension import add_torch_headers
from tests.support.venvs import add_package, add_torch, make_venv

H100 = Target(driver="580", archs=("9.0",))
LIBRARIES = {"cublas", "curand", "cusolver", "cusparse"}


def torch_venv(folder, cuda):
    site = make_venv(folder)
    add_torch(site, "2.6.0", cuda)
    add_torch_headers(site)
    return Packages.of([str(folder)])


@pytest.mark.parametrize(
    ("cuda", "kind", "is_exact"),
    [
        ("12.4", "cu124", True),
        ("13.0", "cu130", True),
        ("11.7", "cu118", False),
        ("12.3", "cu121", False),
    ],
)
def test_nvcc_is_of_pytorchs_release_or_says_that_it_is_not(tmp_path, cuda, kind, is_exact):
    plan = plan_build(torch_venv(tmp_path, cuda), Choice(), H100).plan
    assert plan.kind == kind and LIBRARIES.isdisjoint(plan.versions)
    assert any(f"built for CUDA {cuda}, but nvcc" in text for text in plan.warnings) != is_exact


def test_only_the_headers_that_the_venv_lacks_are_downloaded(tmp_path):
    packages = torch_venv(tmp_path, "12.4")
    next(tmp_path.rglob("curand_kernel.h")).unlink()
    assert LIBRARIES & set(plan_build(packages, Choice(), H100).plan.versions) == {"curand"}


def test_with_no_pytorch_the_other_packages_decide_and_then_the_host(tmp_path):
    site = make_venv(tmp_path)
    for name, version, kind in [
        ("six", "1", "cu130"),
        ("cupy-cuda12x", "13.6.0", "cu129"),
        ("nvidia-cuda-runtime-cu12", "12.6.77", "cu126"),
    ]:
        add_package(site, name, version)
        assert plan_build(Packages.of([str(tmp_path)]), Choice(), H100).plan.kind == kind


def test_an_option_may_change_the_minor_but_not_the_major(tmp_path):
    packages = torch_venv(tmp_path, "12.4")
    assert plan_build(packages, Choice(cuda="12.6"), H100).plan.kind == "cu126"
    with pytest.raises(NoFitError, match="another major"):
        plan_build(packages, Choice(kind="cu130"), H100)


@pytest.mark.parametrize(
    ("cuda", "target", "archs", "warning"),
    [
        ("12.8", Target("580", ("12.0", "8.6")), ("8.6", "12.0"), None),
        ("12.4", Target("580", ("12.0",)), ("9.0",), "gets only PTX"),
        ("13.0", Target("580", ("6.1",)), (), "cannot compile for"),
        ("12.4", Target("580"), ("7.0", "8.0", "9.0"), "name it with --gpu"),
        ("13.0", Target("535", ("8.0",)), ("8.0",), "will not run on the target"),
    ],
)
def test_the_gpus_to_build_for(tmp_path, monkeypatch, cuda, target, archs, warning):
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)
    build = plan_build(torch_venv(tmp_path, cuda), Choice(), target)
    said = [text for text in build.plan.warnings if not text.startswith("gcc")]
    assert build.archs == archs
    assert [warning in text for text in said] == ([True] if warning else [])


def test_each_build_gets_the_gpus_in_its_own_form():
    variables = target_variables(["7.5", "8.6", "8.9"])
    assert variables["TORCH_CUDA_ARCH_LIST"] == "7.5;8.6;8.9+PTX"
    assert variables["CUDAARCHS"] == "75-real;86-real;89"
    assert variables["FLASH_ATTN_CUDA_ARCHS"] == "80"


@pytest.mark.parametrize(("major", "why"), [(8, "needs 9 or later"), (14, "accepts 6 to 13")])
def test_the_gcc_that_cc_names_must_suit_nvcc_and_pytorch(tmp_path, monkeypatch, major, why):
    packages = torch_venv(tmp_path / "venv", "12.4")
    for name, version in (("gcc", 12), ("g++", 12), ("other", major)):
        script(tmp_path / name, f"#!/bin/sh\necho '#define __GNUC__ {version}'\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not plan_build(packages, Choice(), H100).plan.wheel("gcc")
    monkeypatch.setenv("CC", str(tmp_path / "other"))
    plan = plan_build(packages, Choice(), H100).plan
    assert plan.wheel("gcc") and why in plan.warnings[0]


def test_wheels_of_another_major_are_left_out(tmp_path):
    for root, number in (("cu13", 13), ("cublas", 12)):
        script(tmp_path / f"nvidia/{root}/lib/libcublas.so.{number}", "")
        script(tmp_path / f"nvidia/{root}/include/cublas_v2.h", "")
    for root, number in (("cu13", 13), ("cublas", 12)):
        files = wheel_files([str(tmp_path)], number)
        assert set(files) == {"cublas_v2.h", "libcublas.so", f"libcublas.so.{number}"}
        assert all(f"/nvidia/{root}/" in path for path in files.values())


@pytest.mark.parametrize(("number", "is_older"), [(25, True), (30, False)])
def test_our_gcc_links_with_the_hosts_libstdcxx_where_that_is_older(tmp_path, number, is_older):
    (library := tmp_path / "libstdc++.so.6").symlink_to(f"libstdc++.so.6.0.{number}")
    system = replace(read_loader_paths({}), cache={library.name: (str(library),)})
    plan = plan_build(Packages(), Choice(kind="cu124", extras=("gcc",)), H100).plan
    assert (str(library) in link_variables(plan, system).get("LDFLAGS", "")) == is_older
