"""The caller's variables do not reach the tests."""

import os
import subprocess
import sys

STRAY = {
    "LINES": "7",
    "COLUMNS": "20",
    "FORCE_COLOR": "1",
    "LC_ALL": "POSIX",
    "PIP_FIND_LINKS": "/nowhere",
    "SLURM_JOB_ID": "1",
    "VIRTUAL_ENV": "/nowhere",
    "CUDA_HOME": "/nowhere",
}


def test_a_child_sees_no_stray_variable():
    printed = subprocess.check_output(["env", "-0"], text=True)
    assert {entry.partition("=")[0] for entry in printed.split("\0")}.isdisjoint(STRAY)


def test_nor_does_it_where_the_caller_sets_them(request):
    inner = f"{__file__}::{test_a_child_sees_no_stray_variable.__name__}"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", inner]
    subprocess.run(command, env=os.environ | STRAY, cwd=request.config.rootpath, check=True)
