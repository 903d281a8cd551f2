import os
import shlex
import subprocess

import pytest

from tests.support.cli import PROGRAM


@pytest.fixture
def paste(tmp_path, small_cu118):
    """Paste a command into bash. Its `gpu-env install` is given wheels, and skips the smoke."""

    def run(command, env=None, *, sources=small_cu118, code=0):
        program, options = shlex.join(PROGRAM), shlex.join([*sources, "--offline", "--no-smoke"])
        shim = tmp_path / "shim" / "gpu-env"
        shim.parent.mkdir(exist_ok=True)
        shim.write_text(
            f'#!/bin/sh\n[ "$1" = install ] && exec {program} "$@" {options} >&2\n'
            f'exec {program} "$@"\n'
        )
        shim.chmod(0o755)
        variables = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
        variables["PATH"] = f"{shim.parent}:{variables['PATH']}"
        done = subprocess.run(
            ["bash", "-c", command], env=variables, cwd="/", capture_output=True, text=True
        )
        assert done.returncode == code, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout if code == 0 else done.stderr

    return run


@pytest.fixture
def first(cli):
    """The finding that `doctor` leads with, which must have this id and status."""

    def run(id, *arguments, status="fail", env=None, **options):
        code = int(status == "fail")
        result = cli("doctor", "--json", *arguments, code=code, env=env, **options)
        findings = result.json["findings"]
        if status != "fail":
            findings = result.findings(id)
        assert [(finding["id"], finding["status"]) for finding in findings[:1]] == [(id, status)], (
            result.out
        )
        return findings[0]

    return run


@pytest.fixture(autouse=True)
def always_plain(plain_shell, home, monkeypatch):
    """Only the tests that name an index have their fixes resolved."""
    monkeypatch.setenv("GPU_ENV_OFFLINE", "true")
