"""`exec` through real launchers, and where it cannot see."""

import os
import shlex
import subprocess

import pytest

from gpu_env.programs.commands.follow import follow
from tests.support.execs import (
    CUBLAS,
    LOAD,
    TIMED,
    names_of,
    script,
    venv_that_lacks,
    was_quick,
)
from tests.support.needs import require
from tests.support.programs import executable, library, mapped
from tests.support.slurm import running_slurm
from tests.support.venvs import add_torch, make_venv

pytestmark = pytest.mark.usefixtures("plain_shell")

CPU = min(os.sched_getaffinity(0))
PYTHON = "app/.venv/bin/python"
LAUNCHED = [
    f"env A=b {PYTHON}",
    f"env - {PYTHON}",
    f"env -iu A -- B=c {PYTHON}",
    "env -C app .venv/bin/python",
    "env --chdir=app PATH=.venv/bin python",
    f"env -S 'A=b nice -n 1' {PYTHON}",
    f"env '-S-u A {PYTHON} -B'",
    f"nice {PYTHON}",
    f"nice -5 {PYTHON}",
    f"nice --adjustment 5 {PYTHON}",
    f"nohup {PYTHON}",
    f"timeout -k 5 -sINT 10m {PYTHON}",
    f"time -f %e -o took {PYTHON}",
    f"stdbuf -oL -e 0 {PYTHON}",
    f"taskset -c {CPU} {PYTHON}",
    f"chrt --other 0 {PYTHON}",
    f"ionice -t -c 3 {PYTHON}",
    f"setsid -w {PYTHON}",
    f"prlimit --core=0 {PYTHON}",
    f"flock -w 600 lock {PYTHON}",
    f"numactl -C {CPU} {PYTHON}",
    f"mpiexec -n 1 {PYTHON}",
    "mpiexec -np 1 -wdir app .venv/bin/python",
    f"nohup nice timeout 600 env A=b stdbuf -oL {PYTHON}",
]


@pytest.mark.parametrize("line", LAUNCHED)
def test_it_finds_the_python_that_the_launcher_starts(tmp_path, monkeypatch, line):
    words = [*shlex.split(line), "-c", "import os, sys; print(os.path.realpath(sys.prefix))"]
    require(words[0])
    make_venv(tmp_path / "app/.venv")
    monkeypatch.chdir(tmp_path)
    with follow(words) as sight:
        assert sight.paths == subprocess.check_output(words, text=True).split()
        assert not (sight.unseen or sight.opaque)


@pytest.fixture
def app(tmp_path):
    venv_that_lacks(tmp_path / "app/.venv")
    (tmp_path / "app/load.py").write_text(LOAD)
    script(tmp_path / "app/train.sh", '#!/bin/sh\ncd "$(dirname "$0")"\n.venv/bin/python load.py\n')
    (tmp_path / "app/Makefile").write_text("train:\n\t@.venv/bin/python load.py\n")
    return tmp_path / "app"


def test_a_launcher_that_undoes_the_library_path_gets_it_all_the_same(execute, app, home):
    for launcher in ("nice env -i", "env -u LD_LIBRARY_PATH", "env LD_LIBRARY_PATH=/mine"):
        for _ in range(2):
            code = f"{LOAD}import os; print(os.environ)"
            result = execute(*launcher.split(), PYTHON, "-c", code, "$(id) 'a")
            assert mapped(result.out, "libcublas")[0].startswith(str(home))
            assert ("/mine" in result.out) == ("/mine" in launcher)
            assert ("GPU_ENV_HOME" in result.out) != ("-i" in launcher)
    result = execute("env", "-S", f"-i {PYTHON} -c 1")
    assert "env may undo the library path" in result.err


def test_srun_starts_the_program_with_its_libraries(small_cu118, app, tmp_path, home):
    ours = ["exec", *small_cu118, "--offline", "--no-smoke"]
    theirs = ["--", "srun", "-n1", "-J", "test", "--export=NONE", "-D", app, ".venv/bin/python"]
    with running_slurm() as slurm:
        command = slurm.gpu_env(*ours, *theirs, "load.py")
        refused = subprocess.run(command, capture_output=True, text=True)
        assert refused.returncode == 3 and "`srun gpu-env exec -- ...`" in refused.stderr
        command = slurm.gpu_env(*ours, "--driver=535.104", "--gpu=A100", *theirs, "load.py")
        maps = subprocess.check_output(command, text=True)
    assert mapped(maps, "libcublas")[0].startswith(str(home))


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("bash train.sh", "app"),
        ("app/train.sh", "."),
        ("timeout 600 make -s -C app", "."),
        ("make -s -j 4 -Capp", "."),
        ("make -s --directory=app", "."),
        ("bash -eo pipefail app/train.sh", "."),
        ("sh -c ../train.sh", "app/deeper"),
        ("flock lock -c ../train.sh", "app/deeper"),
    ],
)
def test_an_opaque_command_goes_by_the_projects_venv(cli, execute, app, home, line, folder):
    require("make")
    (app / "deeper").mkdir()
    for is_repeated in (False, True):
        result = execute(*line.split(), cwd=app.parent / folder, env=TIMED)
        assert mapped(result.out, "libcublas")[0].startswith(str(home))
        (notice,) = [line for line in result.err.splitlines() if "cannot see" in line]
        assert f"{app}/.venv" in notice and "--for-binary" in notice
        assert was_quick(result) == is_repeated
    assert list(names_of(cli)) == ["app-cu118"]


def test_which_venv_wins(execute, app, tmp_path):
    other = venv_that_lacks(tmp_path / "other", "libcudnn.so.8")
    conda = venv_that_lacks(tmp_path / "conda", "libcudnn.so.8")
    (conda / "conda-meta").mkdir()
    make_venv(tmp_path / "plain")

    def taken(cwd=app, **env):
        options = ["--dry-run", "--json"]
        return execute("make", options=options, cwd=cwd, env=env).json["warnings"][0]

    assert f"by {other};" in taken(VIRTUAL_ENV=other)
    assert f"by {app}/.venv;" in taken(PATH=f"{other}/bin:{os.defpath}")
    assert f"by {other};" in taken(tmp_path, PATH=f"{other}/bin:{os.defpath}")
    assert f"by {app}/.venv;" in taken(VIRTUAL_ENV=tmp_path / "plain")
    assert f"by {conda};" in taken(CONDA_PREFIX=conda, CONDA_DEFAULT_ENV="work")
    assert f"by {app}/.venv;" in taken(CONDA_PREFIX=conda, CONDA_DEFAULT_ENV="base")
    assert f"by {conda};" in taken(tmp_path, CONDA_PREFIX=conda, CONDA_DEFAULT_ENV="base")


def test_an_unknown_interpreter_takes_an_installed_environment(
    cli, execute, small_cu118, tmp_path, home
):
    require("perl")
    plug_in = library(tmp_path / "lib/bn.so", needs=[CUBLAS])
    code = f'require DynaLoader; DynaLoader::dl_load_file("{plug_in}") or die'
    command = ("perl", "-Ilib", "-e", f'{code}; open M, "</proc/self/maps"; print <M>')
    for _ in range(2):
        failed = execute(*command, code=None)
        assert failed.code and "cannot see what perl runs, so adding nothing" in failed.err
    plan = execute(*command, options=["--dry-run", "--json"]).json
    assert (
        "cannot tell what the command needs" in plan["reason"]
        and "--for-binary" in plan["warnings"][0]
    )

    cli("install", *small_cu118, "--kind=cu118", "--offline", "--no-smoke")
    result = execute(*command)
    assert mapped(result.out, "libcublas")[0].startswith(f"{home}/envs/")
    assert "so using cu118; name the real program with --for-binary" in result.err
    assert "cannot see" not in execute(*command, options=["--for-binary", plug_in]).err
    assert execute("printenv", "GPU_ENV", code=1).err == ""

    add_torch(make_venv(tmp_path / ".venv"), "2.7.1", "12.6")
    assert execute("sh", "-c", 'echo "[$GPU_ENV]"').out == "[]\n"


def test_an_environment_that_the_user_chose_stays(cli, execute, small_cu118):
    for name, only in (("mine", "runtime"), ("whole", "runtime,nvrtc,cublas,cudnn")):
        options = ("--kind=cu118", "--only", only, "--name", name, "--offline", "--no-smoke")
        cli("install", *small_cu118, *options)
    command = ("sh", "-c", "echo $GPU_ENV")
    assert execute(*command).out.endswith("/whole\n")
    assert execute(*command, env={"GPU_ENV": "mine"}).out.endswith("/mine\n")
    assert execute(*command, options=["--name=mine"]).out.endswith("/mine\n")


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("--kind cu118", "libcublas.so.11"),
        ("--cuda 11 --cudnn 8", "libcudnn.so.8"),
        ("--with nvtx --driver 520.61.05", "libnvToolsExt.so.1"),
        ("--only runtime --driver 520.61.05", "libcudart.so.11.0"),
    ],
)
def test_options_count_where_it_cannot_see(execute, tmp_path, home, options, wanted):
    program = executable(tmp_path / "main", needs=[wanted])
    maps = execute("sh", "-c", program, options=options.split()).out
    assert mapped(maps, wanted)[0].startswith(str(home))


def test_options_beat_a_guess(execute, tmp_path):
    venv_that_lacks(tmp_path / ".venv", "libcublas.so.12")
    for option in ("--kind=cu118", "--cuda=11"):
        assert execute("make", options=[option, "--dry-run", "--json"]).json["kind"] == "cu118"


def test_a_refusal_says_that_it_rests_on_a_guess(execute, tmp_path):
    venv_that_lacks(tmp_path / ".venv", "libcublas.so.13")
    said = execute("make", options=["--driver=535.104", "--gpu=RTX 3090"], code=3).err
    assert f"going by {tmp_path}/.venv" in said and "--for-binary" in said


def test_a_lock_counts_where_it_cannot_see(cli, small_cu118, driver_535, tmp_path):
    cli("lock", *small_cu118, "--kind=cu118", "--only=cublas", "--offline", "-o", "pylock.toml")
    program = executable(tmp_path / "main", needs=[CUBLAS])
    options = (*small_cu118[2:], "--lock=pylock.toml", "--offline", "--no-smoke")
    assert mapped(cli("exec", *options, "--", "sh", "-c", program, env=driver_535).out, CUBLAS)
