"""`exec` through the real uv, Poetry, PDM, Hatch and Pipenv, with packages from loopback."""

import os
import shlex
import subprocess
import sys

import pytest
from uv import find_uv_bin

from gpu_env.programs.commands.launchers import launchers
from tests.support.execs import (
    BASE_PYTHON,
    CUBLAS,
    LOAD,
    TIMED,
    names_of,
    script,
    venv_that_lacks,
    was_quick,
)
from tests.support.index import Index
from tests.support.programs import executable, library, mapped
from tests.support.venvs import make_venv
from tests.support.wheels import build_wheel

pytestmark = pytest.mark.usefixtures("plain_shell")

UV = find_uv_bin()
PROJECT = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = {}\n'
INLINE = "# /// script\n# dependencies = {}\n# ///\n"
ONCE = "open(__file__ + '.ran', 'a').write('once')\n"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Version 1 of `app` lacks cuBLAS, and version 0 cuDNN."""
    folder = tmp_path_factory.mktemp("packages")
    for version, needs in (("1", [CUBLAS]), ("0", [CUBLAS, "libcudnn.so.8"])):
        files = {"app/ext.so": library(folder / "ext.so", needs=needs).read_bytes()}
        build_wheel(folder / "wheels", "app", version, {**files, "app/__init__.py": b""})
    with Index(folder / "wheels") as index:
        yield index


@pytest.fixture
def uv(execute, index, no_settings, tmp_path):
    """`exec` on a line in which `uv` knows only that index."""

    def run(line, *, env=None, **more):
        settings = {"UV_DEFAULT_INDEX": index.url, "UV_PYTHON": BASE_PYTHON}
        settings |= {"UV_PYTHON_DOWNLOADS": "never", "PATH": f"{os.path.dirname(UV)}:{os.defpath}"}
        return execute(*shlex.split(line), env=settings | (env or {}), **more)

    return run


def project(folder, *dependencies, more=""):
    script(folder / "pyproject.toml", PROJECT.format(folder.name, list(dependencies)) + more)
    script(folder / "load.py", ONCE + LOAD)
    return folder


def workspace(folder):
    project(folder, more='[tool.uv.workspace]\nmembers = ["member"]\n')
    return project(folder / "member", "app")


@pytest.mark.parametrize(
    ("folder", "line"),
    [
        ("clone", "uv run load.py"),
        ("clone", "uv -q run --no-dev -- python load.py"),
        ("clone", "timeout 600 uv run -qm load"),
        ("clone", "uv run --isolated python load.py"),
        ("clone", "uv run sh -c 'python load.py'"),
        ("clone", "env UV_PROJECT_ENVIRONMENT=../elsewhere uv run load.py"),
        (".", "uv run --project clone python clone/load.py"),
        (".", "uv --directory=clone run nice python load.py"),
        (".", "uv run --with app python clone/load.py"),
        (".", "uv run --no-cache -w app clone/load.py"),
        ("root/member", "uv run load.py"),
        ("root", "uv run --package member member/load.py"),
        (".", "uv run inline.py"),
        (".", "uv run --with app bare.py"),
        (".", "./shebang"),
    ],
)
def test_uv_run_in_a_fresh_clone(uv, tmp_path, home, folder, line):
    project(tmp_path / "clone", "app")
    workspace(tmp_path / "root")
    script(tmp_path / "inline.py", INLINE.format(["app"]) + ONCE + LOAD)
    script(tmp_path / "bare.py", INLINE.format([]) + ONCE + LOAD)
    start = "#!/usr/bin/env -S uv run --script\n"
    script(tmp_path / "shebang", start + INLINE.format(["app"]) + ONCE + LOAD)
    result = uv(line, cwd=tmp_path / folder)
    assert mapped(result.out, "libcublas")[0].startswith(str(home))
    assert ("--for-binary" in result.err) == (" sh " in line)
    assert [path.read_text() for path in tmp_path.rglob("*.ran")] == ["once"]


def test_uv_as_a_module_of_python(uv, tmp_path, home):
    clone, python = project(tmp_path / "clone", "app"), shlex.quote(sys.executable)
    uv(f"{python} -c pass", cwd=clone)
    result = uv(f"{python} -m uv run load.py", cwd=clone)
    assert mapped(result.out, "libcublas")[0].startswith(str(home))


def test_uv_run_takes_the_active_venv_only_when_told(cli, uv, tmp_path):
    clone = project(tmp_path / "clone")
    env = {"VIRTUAL_ENV": venv_that_lacks(tmp_path / "mine")}
    uv("uv run python -V", cwd=clone, env=env)
    assert names_of(cli) == {}
    assert mapped(uv("uv run --active load.py", cwd=clone, env=env).out, "libcublas")


def test_uv_run_of_a_binary(uv, tmp_path):
    executable(project(tmp_path / "clone") / "main", needs=[CUBLAS])
    assert mapped(uv("uv run --directory clone ./main").out, "libcublas")


@pytest.mark.parametrize("changed", ["project", "member", "lock", "script"])
def test_a_change_that_uv_has_yet_to_install_is_noticed(uv, index, tmp_path, changed):
    folder = project(tmp_path / "clone", "app")
    file, line = folder / "pyproject.toml", "uv run load.py"
    if changed == "member":
        file = workspace(folder) / "pyproject.toml"
        line = "uv run --all-packages load.py"
    elif changed == "script":
        file = script(folder / "load.py", INLINE.format(["app"]) + LOAD)
    assert not mapped(uv(line, cwd=folder, env=TIMED).out, "libcudnn")
    assert was_quick(uv(f"{line} --seed 2", cwd=folder, env=TIMED))
    if changed == "lock":
        lock = [UV, "lock", "-q", "-p", BASE_PYTHON, "-P", "app==0", "--default-index", index.url]
        subprocess.run(lock, cwd=folder, check=True)
    else:
        file.write_text(file.read_text().replace("'app'", "'app==0'"))
    assert mapped(uv(line, cwd=folder, env=TIMED).out, "libcudnn")


def test_a_dry_run_changes_nothing_and_says_what_it_cannot_see(uv, tmp_path):
    clone = project(tmp_path / "clone", "app")
    before = sorted(tmp_path.rglob("*"))
    plan = uv("uv run load.py", cwd=clone, options=["--dry-run", "--json"]).json
    assert sorted(tmp_path.rglob("*")) == before
    assert (
        "cannot tell what the command needs" in plan["reason"]
        and "dry run does not start" in plan["warnings"][0]
    )
    venv_that_lacks(clone / ".venv")
    plan = uv("uv run --project clone load.py", options=["--dry-run", "--json"]).json
    assert plan["kind"] == "cu118" and "--for-binary" in plan["warnings"][0]


def test_where_uv_fails_its_own_error_and_status_stand(uv, tmp_path):
    clone = project(tmp_path / "clone", "absent")
    for _ in range(2):
        result = uv("uv run load.py", cwd=clone, env=TIMED, code=1)
        assert "No solution" in result.err and "--for-binary" in result.err
        assert not was_quick(result)


def test_asking_uv_leaves_the_input_to_the_command(uv, tmp_path):
    clone = project(tmp_path / "clone")
    assert uv("uv run python -c 'print(input())'", cwd=clone, input="mine\n").out == "mine\n"
    result = uv("uv run -", cwd=clone, input="print(6 * 7)")
    assert result.out == "42\n" and "--for-binary" in result.err


def test_uvs_own_help_tells_which_options_take_a_value(uv, tmp_path):
    assert "--link-mode" not in launchers()["uv"].valued
    clone = project(tmp_path / "clone", "app")
    line = "uv run --link-mode copy --no-dev -C a=b python load.py"
    assert mapped(uv(line, cwd=clone, env={"FORCE_COLOR": "1"}).out, "libcublas")


SOURCE = 'name = "pypi"\nurl = "{}"\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "install", "lines"),
    [
        ("poetry", "install", ["-C clone run python load.py", "-P clone run python clone/load.py"]),
        ("pdm", "install", ["run -p clone python clone/load.py", "run -p clone test"]),
        ("pipenv", "install", ["run python load.py"]),
        ("hatch", "", ["run python load.py", "-q run default:python load.py"]),
    ],
)
def test_other_managers(execute, index, tmp_path, home, monkeypatch, request, tool, install, lines):
    make_venv(tmp_path / "tool")
    package = "pdm[locked]" if tool == "pdm" else tool  # The newest hishel breaks PDM.
    subprocess.run([UV, "pip", "install", "-q", "-p", tmp_path / "tool", package], check=True)
    request.getfixturevalue("no_settings")
    for name in ("UV_DEFAULT_INDEX", "PIP_INDEX_URL", "PIPENV_PYPI_MIRROR", "PDM_PYPI_URL"):
        monkeypatch.setenv(name, index.url)
    monkeypatch.setenv("PDM_CHECK_UPDATE", "false")
    monkeypatch.setenv("POETRY_KEYRING_ENABLED", "false")
    path = f"{os.path.dirname(sys._base_executable)}:{os.defpath}"
    monkeypatch.setenv("PATH", path)
    settings = f"""
[tool.poetry]
package-mode = false
source = [{{ name = "here", url = "{index.url}" }}]
[tool.pdm]
distribution = false
[tool.pdm.scripts]
test = "python load.py"
pre_run = "sh -c 'echo >> hooks'"
[tool.hatch.envs.default]
skip-install = true
installer = "uv"
dependencies = ["app"]
"""
    clone, program = project(tmp_path / "clone", "app", more=settings), tmp_path / "tool/bin" / tool
    script(clone / "Pipfile", f'[[source]]\n{SOURCE.format(index.url)}[packages]\napp = "*"\n')
    if install:
        subprocess.run([program, install], cwd=clone, check=True)
    for line in lines:
        cwd = tmp_path if "clone" in line else clone
        for is_repeated in (False, True):
            result = execute(program, *line.split(), cwd=cwd, env={**TIMED, "PATH": path})
            assert mapped(result.out, "libcublas")[0].startswith(str(home))
            assert was_quick(result) == is_repeated
            # A task may have a program's name, and then it is not known which of them runs.
            assert ("--for-binary" in result.err) == line.endswith(" test")
    assert (clone / "load.py.ran").read_text() == "once" * 2 * len(lines)
    if tool == "pdm":
        assert (clone / "hooks").read_text() == "\n" * 2 * len(lines)
