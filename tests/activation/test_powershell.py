"""Activation in a real PowerShell. That for Linux reads the same code as Windows' own."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.wine import require_platform
from tools.platforms import PWSH

SHOW = f"& '{sys.executable}' -I -c 'import json, os; print(json.dumps(dict(os.environ)))'"


def test_the_line_in_the_help_activates_and_deactivating_keeps_later_changes(
    cli, tmp_path, small_site
):
    require_platform("powershell")
    odd = tmp_path / "it's \u2019 `n é😀 (&) @{x}"
    cli(*small_site.install, *small_site.local, "--name", "first", "--prefix", odd)
    second = cli(*small_site.install, *small_site.local, "--name", "second").json["prefix"]
    line = re.search(r"PowerShell: +(.*)", cli("activate", "--help").out)[1]
    steps = ["$env:CUDA_PATH = '/mine'; $env:LD_LIBRARY_PATH = '/a:/b'", SHOW]
    for name in ("first", "second"):
        steps += [line.replace("activate", f"activate --env {name}"), SHOW]
    steps += ["$env:LD_LIBRARY_PATH = '/later:' + $env:LD_LIBRARY_PATH", "gpu_env_deactivate", SHOW]
    (tmp_path / "session.ps1").write_text("$ErrorActionPreference = 'Stop'\n" + "\n".join(steps))
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    command = [PWSH, "-NoProfile", "-File", tmp_path / "session.ps1"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    before, in_first, in_second, after = map(json.loads, done.stdout.splitlines())
    assert (in_first["CUDA_PATH"], in_first["LD_LIBRARY_PATH"]) == (str(odd), f"{odd}/lib:/a:/b")
    assert (in_second["CUDA_PATH"], in_second["LD_LIBRARY_PATH"]) == (second, f"{second}/lib:/a:/b")
    assert after == before | {"LD_LIBRARY_PATH": "/later:/a:/b"}
    assert cli("activate", "--env", "first", "--shell", "powershell").out.isascii()


@pytest.mark.parametrize(
    ("words", "text"),
    [(["--shell", "cmd"], "not available on Linux"), (["--shell", "sh", "--undo"], "deactivate")],
)
def test_what_has_no_meaning_here_is_refused(cli, small_site, words, text):
    cli(*small_site.install, *small_site.local)
    assert text in cli("activate", *words, code=2).err
