"""Starting programs on Windows, under wine: `run`, cmd's activation, a linked venv and `exec`."""

import json
import re
import shutil

import pytest

from tests.support.wine import GPU_ENV, compile_c
from tools.platforms import WINDOWS_PYTHON, on_windows

pytestmark = [pytest.mark.wine, pytest.mark.index]

ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"
ENVIRON = """
import json, os
print(json.dumps(dict(os.environ, REAL=os.path.realpath(os.environ["CUDA_PATH"]))))
"""
# As ctypes opens it, and as cuDNN opens its parts.
WHENCE = """
import ctypes, sys
library = ctypes.CDLL('cudart64_12.dll', winmode={'added': None, 'path': 0}[sys.argv[1]])
path = ctypes.create_unicode_buffer(999)
ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(library._handle), path, len(path))
print(path.value)
"""
PROGRAM = r"""
#include <stdio.h>
#include <windows.h>
int cudaRuntimeGetVersion(int *);
int main(void) {
    char path[999];
    int version;
    cudaRuntimeGetVersion(&version);
    GetModuleFileNameA(GetModuleHandleA("cudart64_12.dll"), path, sizeof path);
    return !printf("%s\n", path);
}
"""


@pytest.fixture
def program(windows, cudart):
    return compile_c(windows.folder / "my app/app.exe", PROGRAM, cudart)


def test_run_passes_arguments_and_any_exit_code(windows, install):
    install()
    words = ["a b", "", 'say "hi"', "C:\\folder\\", "%PATH%", "*", "é&ü"]
    assert windows("run", "--", WINDOWS_PYTHON, "-c", ARGUMENTS, *words).json == words
    code = "import subprocess, sys; print(subprocess.run(sys.argv[1:]).returncode)"
    for status in (7, 300, 0xC0000005):
        leave = f"import ctypes; ctypes.windll.kernel32.ExitProcess({status})"
        done = windows.python(code, *GPU_ENV, "run", "--", WINDOWS_PYTHON, "-c", leave)
        assert int(done.out) == status


def test_a_batch_files_arguments_stay_text(windows, install):
    install()
    (windows.folder / "bin/show.cmd").write_text(f'@"{on_windows(WINDOWS_PYTHON)}" show.py %*\n')
    (windows.folder / "show.py").write_text(ARGUMENTS)
    words = ["a&echo.>injected", "b c|d"]
    assert windows("run", "--", "show", *words).json == words
    assert not (windows.folder / "injected").exists()


def test_a_program_in_the_working_folder_needs_its_path(windows, install, program):
    install()
    for name in ("app", "app.exe"):
        assert f"write .\\{name}" in windows("run", "--", name, cwd=program.parent, code=127).err
    assert "cudart64_12.dll" in windows("doctor", "app", cwd=program.parent, code=None).out
    assert "envs\\cu126" in windows("run", "--", ".\\app", cwd=program.parent).out
    (windows.folder / "train.py").touch()
    assert "python train.py" in windows("run", "--", "train.py", code=126).err


def test_the_line_in_the_help_activates_cmd_and_undo_leaves_nothing(windows, install):
    install("--name", "first", "--prefix", windows.folder / "R&D 'x'/(é)")
    install("--name", "second")
    line = re.search(r"cmd: +(.*)", windows("activate", "--help").out)[1].replace("%", "%%")
    show = f'"{on_windows(WINDOWS_PYTHON)}" show.py'
    (windows.folder / "show.py").write_text(ENVIRON)
    steps = ["@echo off", r'set "CUDA_PATH=C:\mine & yours"', show]
    for options in ("--env first", "--env second", "--undo"):
        steps += [line.replace("activate", f"activate {options}"), show]
    (windows.folder / "session.bat").write_text("\r\n".join(steps) + "\r\n")
    lines = windows.run("cmd", "/c", "session.bat").out.splitlines()
    before, first, second, after = map(json.loads, lines)
    assert first["REAL"].startswith(on_windows(windows.folder / "R&D 'x'/(é)"))
    assert first["PATH"] == f"{first['CUDA_PATH']}\\bin;{before['PATH']}"
    assert second["REAL"].startswith(on_windows(windows.home / "envs/second"))
    assert second["PATH"] == f"{second['CUDA_PATH']}\\bin;{before['PATH']}"
    assert after == before


def test_a_linked_venv_follows_installs_and_its_own_dlls_win(windows, install, cudart):
    install()
    python = windows.venv(windows.folder / "my venv")
    windows.run(python, "-c", WHENCE, "added", code=1)
    windows("link", python.parent.parent)
    first = windows.run(python, "-c", WHENCE, "added").out
    install(only="runtime,nvjpeg")
    second = windows.run(python, "-c", WHENCE, "path").out
    assert first != second and all("envs\\cu126" in path for path in (first, second))
    assert "my venv" in windows("remove", "cu126", code=1).err

    own = python.parent.parent / "Lib/site-packages/nvidia/cuda_runtime/bin" / cudart.name
    own.parent.mkdir(parents=True)
    shutil.copy(cudart, own)
    for way in ("added", "path"):
        assert windows.run(python, "-c", WHENCE, way).out.strip() == on_windows(own)
        assert windows("run", "--", python, "-c", WHENCE, way).out.strip() == on_windows(own)
    windows("unlink", python.parent.parent)
    windows("remove", "cu126")


def test_exec_installs_what_a_program_imports_unless_it_has_it(windows, wheels, program, cudart):
    options = ("--wheelhouse", wheels, "--offline", "--no-smoke")
    first = windows("exec", *options, "--", program)
    assert "installed app-exe-cu126" in first.err and "envs\\app-exe-cu126" in first.out
    again = windows("exec", *options, "--", program)
    assert (again.out, again.err) == (first.out, "")
    shutil.copy(cudart, program.parent)
    assert windows("exec", *options, "--", program).out.startswith(on_windows(program.parent))


def test_doctor_names_a_missing_dll_and_its_fix_runs_in_cmd(windows, wheels, program):
    windows.variables["GPU_ENV_WHEELHOUSE"] = wheels
    (windows.folder / "ask.bat").write_text(f'@gpu-env doctor --json "{on_windows(program)}"\n')
    [finding] = windows.run("cmd", "/c", "ask.bat", code=1).findings("library-missing")
    assert "cudart64_12.dll" in finding["summary"] and "'" not in finding["fix"]
    (windows.folder / "fix.bat").write_text(
        "@" + finding["fix"].replace("gpu-env ", "call gpu-env ")
    )
    assert "\\bin\\cudart64_12.dll" in windows.run("cmd", "/c", "fix.bat").out


def test_doctor_reads_a_log_as_powershell_saves_it(windows):
    line = "RuntimeError: Library cublas64_12.dll is not found or cannot be loaded\r\n"
    (windows.folder / "job.log").write_text(line, encoding="utf-16")
    [finding] = windows("doctor", "--log", "job.log", "--json", code=1).findings("library-missing")
    assert " ".join(finding["steps"][0]["run"]).startswith("gpu-env install --kind cu126 --only")


def test_doctor_has_no_word_of_clusters_or_of_an_unknown_version(windows):
    lines = ("RuntimeError: No CUDA GPUs are available", "CUDA driver version is insufficient")
    for line in lines:
        (windows.folder / "job.log").write_text(line)
        out = windows("doctor", "--log", "job.log", code=None).out
        assert "the log has" in out and not re.search("--gres|--gpus|None", out)


def test_doctor_without_a_driver_speaks_of_windows(windows):
    done = windows("doctor", "--json", env={"WINEPATH": ""})
    [finding] = done.findings("driver-missing")
    assert "nvcuda.dll" in finding["summary"] and "restart Windows" in finding["fix"]
    assert not re.search(r"\.so\b|LD_LIBRARY_PATH|/usr/", done.out)
