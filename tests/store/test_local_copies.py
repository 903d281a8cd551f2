"""Files that the machine has already are taken, unasked and unchanged."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import library
from tests.support.venvs import make_venv

UV = Path(sys.executable).with_name("uv")


@pytest.fixture
def venv(tmp_path, no_settings, monkeypatch, small_cu118):
    """Made by uv, whose cache then holds the wheels too."""
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv cache"))
    folder = make_venv(tmp_path / "venv").parents[2]
    wheels = Path(small_cu118[3]).glob("*.whl")
    subprocess.run([UV, "pip", "install", "--offline", "-p", folder, *wheels], check=True)
    return folder


@pytest.fixture
def install(cli, small_cu118):
    words = ["install", *small_cu118[:2], "--kind", "cu118", "--offline", "--no-smoke"]
    return lambda *more, **options: cli(*words, *more, **options)


def state(folder):
    found = {path: path.lstat() for path in folder.rglob("*")}
    return {
        path: (status.st_mode, status.st_nlink, status.st_ctime_ns)
        for path, status in found.items()
    }


def test_from_uvs_cache(tmp_path, cli, venv, install):
    before = state(tmp_path / "uv cache")
    assert f"from uv's cache, {tmp_path / 'uv cache'}" in install().err
    assert state(tmp_path / "uv cache") == before
    cli("verify")


def test_from_the_cache_that_uvs_settings_name(tmp_path, venv, install, monkeypatch):
    monkeypatch.delenv("UV_CACHE_DIR")
    (tmp_path / "uv.toml").write_text('cache-dir = "uv cache"')
    assert "from uv's cache" in install().err


def test_from_the_active_venv(venv, install):
    assert f"from {venv}" in install(env={"UV_NO_CACHE": 1, "VIRTUAL_ENV": venv}).err


def test_from_the_named_venv(venv, install):
    library(next(venv.glob("lib/*/site-packages")) / "app/ext.so", needs=["libcublas.so.11"])
    assert f"from {venv}" in install("--for-binary", venv, env={"UV_NO_CACHE": 1}).err


def test_it_can_be_turned_off(venv, install):
    install("--no-reuse", code=4)
    install(env={"GPU_ENV_REUSE": "false"}, code=4)


def test_a_changed_file_is_passed_over(tmp_path, cli, venv, install):
    [file] = venv.glob("lib/*/site-packages/nvidia/cublas/lib/*")
    data = file.read_bytes()
    os.unlink(file)  # It may be a hard link into the cache.
    file.write_bytes(data[:-1] + b"x")
    said = install(env={"VIRTUAL_ENV": venv}).err
    assert said.count("is passed over") == 1 and "from uv's cache" in said
    cli("verify")


def test_from_the_venv_around_a_named_file(venv, install):
    file = library(next(venv.glob("lib/*/site-packages")) / "ext.so", needs=["libcublas.so.11"])
    assert f"from {venv}" in install("--for-binary", file, env={"UV_NO_CACHE": 1}).err


def test_uvs_settings_can_rule_out_its_cache(tmp_path, venv, install):
    (tmp_path / "uv.toml").write_text("no-cache = true")
    install(code=4)


@pytest.mark.parametrize("ending", [b"", b"x"])
def test_a_bad_wheelhouse_does_not_hide_them(tmp_path, cli, venv, install, small_cu118, ending):
    (tmp_path / "bad").mkdir()
    for wheel in Path(small_cu118[3]).glob("*.whl"):
        (tmp_path / "bad" / wheel.name).write_bytes(wheel.read_bytes()[:-1] + ending)
    assert "from uv's cache" in install("--wheelhouse", tmp_path / "bad").err
    cli("verify")
