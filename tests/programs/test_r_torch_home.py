"""Which build R's torch is, wherever its libtorch lies."""

import os
from pathlib import Path

import pytest

from gpu_env.programs.inspection import inspect
from gpu_env.programs.loader.paths import read_loader_paths
from tests.support.programs import library

pytestmark = pytest.mark.usefixtures("plain_shell")


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("TORCH_HOME", "R_ENVIRON_USER"):
        monkeypatch.delenv(name, raising=False)
    library(tmp_path / "library/torch/libs/torchpkg.so")
    (tmp_path / "library/torch/DESCRIPTION").write_text("Package: torch\nVersion: 0.17.0\n")
    return tmp_path / "library/torch"


def add_libtorch(folder, *, cuda):
    if cuda:
        library(folder / "libcudart.so.12")
        library(folder / "libtorch_cuda.so", needs=["libcudart.so.12"], rpath="$ORIGIN")
    needs = ["libtorch_cuda.so"] if cuda else []
    library(folder / "libtorch.so", needs=needs, rpath="$ORIGIN")
    library(folder / "liblantern.so", needs=["libtorch.so"], rpath="$ORIGIN")


def on_gpu():
    [framework] = inspect(Path("library"), read_loader_paths(os.environ)).frameworks
    return framework.on_gpu


@pytest.mark.parametrize("cuda", [True, False])
@pytest.mark.parametrize("place", ["library/torch/lib", "library/torch/deps", "big/lib", "big"])
def test_each_place(tmp_path, monkeypatch, place, cuda):
    if place.startswith("big"):
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "big"))
    assert on_gpu() is None
    add_libtorch(tmp_path / place, cuda=cuda)
    assert on_gpu() is cuda


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("user/.Renviron", "TORCH_HOME=~/big"),
        (".Renviron", ' TORCH_HOME = "${HOME}/big" '),
        ("named", "TORCH_HOME=/gone\nTORCH_HOME=~/big\n#TORCH_HOME=/gone\nTORCH_HOME="),
    ],
)
def test_renviron_wins_over_the_environment_and_the_package(
    tmp_path, monkeypatch, package, file, line
):
    add_libtorch(package / "lib", cuda=False)
    add_libtorch(tmp_path / "user/big/lib", cuda=True)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("R_ENVIRON_USER", "named" if file == "named" else "")
    assert on_gpu() is None
    (tmp_path / file).write_text(f"{line}\n")
    assert on_gpu() is True


@pytest.mark.parametrize("cuda", [True, False, None])
def test_only_the_cpus_build_is_called_so(cli, tmp_path, driver_535, cuda):
    if cuda is not None:
        add_libtorch(tmp_path / "big/lib", cuda=cuda)
    # It names its folders as R does, and fails at anything else.
    (rscript := tmp_path / "Rscript").write_text(
        '#!/bin/sh\n[ "$1" = -e ] && exec printf "gpu-env:%s\\n" "$PWD/library" "$TORCH_HOME"\n'
        "exit 7\n"
    )
    rscript.chmod(0o755)
    env = {**driver_535, "TORCH_HOME": tmp_path / "big"}
    is_cpu = cuda is False

    started = cli("exec", "--offline", "--", rscript, "fit.R", env=env, code=7)
    assert ("CPU alone" in started.err) == is_cpu
    examined = cli("doctor", "--json", "library", env=env, code=int(is_cpu))
    assert bool(examined.findings("build-cpu-only")) == is_cpu
    [proof] = cli("smoke", "--json", "--rscript", rscript, env=env, code=1).findings("r-torch")
    expected = {True: "doctor --run", False: "build for the GPU", None: "install_torch()"}
    assert expected[cuda] in proof["fix"]
    refused = cli("resolve", "--for-binary", "library", env=env, code=2)
    assert ("CPU's build" in refused.err) == is_cpu
