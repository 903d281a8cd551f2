"""The package as users get it."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.needs import require

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, cwd="/"):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that both are tested."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_exactly_the_package_and_the_manifests(wheel):
    def files(folder, inside):
        paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return {f"{inside}/{path.relative_to(folder)}" for path in paths if path.is_file()}

    info = "-".join(wheel.name.split("-")[:2]) + ".dist-info"
    metadata = ("METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE")
    with zipfile.ZipFile(wheel) as archive:
        assert set(archive.namelist()) == {
            *files(ROOT / "installer/gpu_env", "gpu_env"),
            *files(ROOT / "manifests", "gpu_env/catalog/manifests"),
            *(f"{info}/{name}" for name in metadata),
        }
        assert not any(archive.read(name).startswith(b"\x7fELF") for name in archive.namelist())


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    require("git")
    folder = tmp_path_factory.mktemp("repository")
    for name in ("installer", "manifests"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=tests", "-c", "user.email=tests@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Copy the project"]):
        run(*git, *step, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.index
@pytest.mark.parametrize("source", ["wheel", "git_url"])
@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_it_installs_and_works_outside_the_checkout(request, tmp_path, small_site, tool, source):
    python, package = tmp_path / "venv/bin/python", request.getfixturevalue(source)
    run(*UV, "venv", "--python", sys.executable, tmp_path / "venv")
    if tool == "uv":
        run(*UV, "pip", "install", "--python", python, package)
    else:
        run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", package)

    program = python.with_name("gpu-env")
    plan = json.loads(run(program, "resolve", "--kind", "cu118", "--driver", "535.54.03", "--json"))
    assert len(plan["wheels"]) == 10
    run(program, "install", *small_site.choose, *small_site.local, "--only", "curand", "--no-smoke")
    assert run(program, "run", "--", "printenv", "CUDA_HOME").endswith("envs/site\n")


@pytest.mark.index
@pytest.mark.parametrize("system", ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "windows"])
@pytest.mark.parametrize("python", ["3.11", "3.14"])
def test_every_dependency_has_a_wheel(system, python):
    platform = ["--python-platform", system, "--python-version", python]
    pins = run(*UV, "pip", "compile", "--only-binary", ":all:", *platform, ROOT / "pyproject.toml")
    assert "cuda-bindings==" in pins and "pyopencl==" in pins
