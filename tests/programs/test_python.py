"""Finding a Python environment's folders, and reading what is installed in them."""

import subprocess
import sys
import venv

import pytest

from gpu_env.programs import markers, metadata
from gpu_env.programs.python import PythonEnvironment, record_rows
from gpu_env.store.from_venv import installed_wheels
from gpu_env.system import venvs
from tests.support.programs import library
from tests.support.venvs import add_package, make_venv
from tests.support.wheels import build_wheel

CUBLAS = "nvidia-cublas-cu12"


def names(environment):
    return [distribution.name for distribution in environment.distributions()]


@pytest.mark.parametrize(
    ("inner", "link", "minor"),
    [
        ("lib/python3.12/site-packages", ("lib64", "lib"), 12),
        ("lib64/python3.9/site-packages", None, 9),
        ("lib/python3.11/dist-packages", None, 11),
        ("lib/python3/dist-packages", None, None),
        ("lib/python3.13t/site-packages", None, 13),
        ("lib/pypy3.10/site-packages", None, 10),
        ("lib/python3.10/site-packages", ("lib/python3.1", "python3.10"), 10),
    ],
)
def test_each_layout_is_found_once(tmp_path, inner, link, minor):
    root, site = tmp_path / "a [venv]", tmp_path / "a [venv]" / inner
    add_package(site, CUBLAS, "12.1", module="nvidia")
    cublas = library(site / "nvidia/cublas/lib/libcublas.so.12")
    (root / "conda-meta").mkdir()
    if link:
        (root / link[0]).symlink_to(link[1])
    for path in (root, site, cublas):
        found = PythonEnvironment.at(str(path))
        assert found == PythonEnvironment(str(root), (str(site),))
    assert (found.minor, names(found), found.nvidia_libraries()) == (minor, [CUBLAS], [str(cublas)])
    assert installed_wheels(root) == {CUBLAS: site / "nvidia_cublas_cu12-12.1.dist-info"}


def test_a_folder_that_pip_filled_with_target(tmp_path):
    wheel, target = build_wheel(tmp_path, "a", "1", {"a/__init__.py": b""}), tmp_path / "target"
    install = [sys.executable, "-m", "uv", "pip", "install", "--offline", "--no-cache"]
    subprocess.run([*install, "--python", sys.executable, "--target", target, wheel], check=True)
    found = PythonEnvironment.at(str(target))
    assert (found.root, found.site_dirs, names(found)) == (None, (str(target),), ["a"])
    assert list(installed_wheels(target)) == ["a"]


def test_the_systems_packages_are_not_a_venvs_own(tmp_path):
    venv.create(tmp_path / "venv", system_site_packages=True, symlinks=True)
    found = PythonEnvironment.at(str(tmp_path / "venv"))
    assert found.site_dirs == tuple(map(str, tmp_path.glob("venv/lib/*/site-packages")))
    assert (found.minor, names(found)) == (sys.version_info.minor, [])


def test_what_an_interrupted_pip_left_is_not_installed(tmp_path):
    site = make_venv(tmp_path / "venv")
    add_package(site, "torch", "2.1.0")
    (site / "torch-2.1.0.dist-info").rename(site / "~orch-2.1.0.dist-info")
    add_package(site, "torch", "2.5.1")
    assert list(map(str, PythonEnvironment.at(str(site)).distributions())) == ["torch 2.5.1"]


def test_a_stale_active_venv_is_passed_over(tmp_path):
    (tmp_path / "conda/conda-meta").mkdir(parents=True)
    environ = {"VIRTUAL_ENV": str(tmp_path / "venv"), "CONDA_PREFIX": str(tmp_path / "conda")}
    assert venvs.active_venv(environ) == environ["CONDA_PREFIX"]
    make_venv(tmp_path / "venv")
    assert venvs.active_venvs(environ) == list(environ.values())


def test_advise_looks_past_a_stale_active_venv(cli, tmp_path):
    (tmp_path / ".venv/lib/python3.9/site-packages").mkdir(parents=True)
    (tmp_path / ".venv/pyvenv.cfg").touch()
    command = ("advise", "torch", "--driver", "580.95", "--gpu", "H100", "--json")
    stale = cli(*command, env={"VIRTUAL_ENV": tmp_path / "gone"}).json
    assert stale == cli(*command, "--python", "3.9").json != cli(*command, "--python", "3.12").json


@pytest.mark.parametrize(
    "text",
    [
        f"Name: A\nVersion: 1\nLicense: first\nan unindented line\nRequires-Dist: {CUBLAS}>=12\n",
        "Name: A\nVersion: 1\nLicense: x\n" + "  more\n" * 20_000 + f"Requires-Dist: {CUBLAS}>=12",
        f"name: A\nName: A\nVERSION: 1\nVersion: 1\nrequires-dist: {CUBLAS}>=12",
        f"Name: A\nVersion: 1\nRequires-Dist: {CUBLAS}\n\t>=12\n\nName: b\nRequires-Dist: torch",
        f"Name: A\nVersion: 1\nRequires-Dist: torch (>=1.*.x\0\nRequires-Dist: {CUBLAS}>=12",
    ],
    ids=["unindented", "huge", "repeated", "folded", "invalid"],
)
def test_untidy_metadata(text):
    found = metadata.read(text, markers.on_linux("x86_64"))
    assert (str(found), found.requires) == ("a 1", {CUBLAS: ">=12"})


def test_unreadable_metadata_spares_the_other_packages(tmp_path):
    add_package(tmp_path, "b", "1")
    (tmp_path / "a-1.dist-info").mkdir()
    (tmp_path / "c-1.dist-info").mkdir()
    (tmp_path / "c-1.dist-info/METADATA").write_bytes(bytes(range(256)))
    assert names(PythonEnvironment.at(str(tmp_path))) == ["", "b", ""]


def test_record_is_csv_up_to_any_damage(tmp_path):
    (tmp_path / "RECORD").write_text('"a/b,c.so",sha256=x,1\n\n"' + "x" * 200_000)
    assert list(record_rows(str(tmp_path))) == [["a/b,c.so", "sha256=x", "1"]]
