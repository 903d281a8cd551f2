"""`export`, and the variables for containers and CI."""

import os
import re
import shutil
import subprocess
import tarfile

import pytest

from gpu_env.prefix.variables import ASSIGNMENTS
from tests.support.needs import require, require_namespaces
from tests.support.programs import dlopen_or_die, executable, mapped
from tests.support.users import needs_root


@pytest.fixture
def prefix(cli, small_cu118, home):
    cli("install", *small_cu118, "--kind", "cu118", "--no-smoke")
    return home / "envs/cu118"


def output(*command, **env):
    variables = {"PATH": "/usr/bin:/bin:/usr/sbin", **env}
    return subprocess.check_output(list(map(str, command)), env=variables, text=True)


def test_a_folder_works_wherever_it_is_copied(cli, tmp_path, home, prefix):
    program = executable(tmp_path / "main", needs=["libcublas.so.11"])
    assert cli("export", "first", "--json").json["path"] == str(tmp_path / "first")
    copy = tmp_path / "it's moved"
    output("cp", "-a", tmp_path / "first", copy)
    for folder in (home, tmp_path / "first"):
        shutil.rmtree(folder)
    sourced = ["bash", "-c", 'source "$0/activate.sh" && "$1"', copy, program]
    for command in ([copy / "run", program], sourced):
        assert mapped(output(*command), "cublas") == [f"{copy}/lib/libcublas.so.11"]
    assert str(tmp_path).encode() not in b"".join(
        p.read_bytes() for p in copy.rglob("*") if p.is_file()
    )
    cli("verify", "--env", copy)


@pytest.mark.parametrize("name", ["cuda.tar", "cuda.tar.gz"])
def test_a_tar_has_the_same_bytes_from_any_install(cli, tmp_path, small_cu118, prefix, name):
    cli("export", name)
    other = {"GPU_ENV_HOME": tmp_path / "other home"}
    cli("install", *small_cu118, "--kind", "cu118", "--name", "x", "--no-smoke", env=other)
    cli("export", f"later/2-{name}", env=other, umask=0o077)
    assert (tmp_path / name).read_bytes() == (tmp_path / f"later/2-{name}").read_bytes()
    with tarfile.open(tmp_path / name) as tar:
        assert {(member.uid, member.uname, member.islnk()) for member in tar} == {(0, "", False)}


def test_only_what_a_program_needs(cli, tmp_path, prefix):
    needs = ["libcublas.so.11", "libcudart-e409450e.so.11.0", "libcudnn.so.8"]
    program = executable(
        tmp_path / "main", needs=needs, body=dlopen_or_die("libcudnn_ops_infer.so.8")
    )
    (tmp_path / "lean").mkdir()
    result = cli("export", "lean", "--for-binary", program, "--json")
    assert set(result.json["components"]) == {"runtime", "cublas", "cudnn"}
    assert (
        not list(tmp_path.glob("lean/lib/libnvrtc*")) and not (tmp_path / "lean/include").exists()
    )
    assert list(tmp_path.glob("lean/licenses/nvidia-cublas-cu11/*"))
    assert mapped(output(tmp_path / "lean/run", program), "libcudnn_ops")
    cli("verify", "--env", "./lean")


def test_refusals_leave_nothing(cli, tmp_path, prefix):
    program = executable(tmp_path / "app/main", needs=["libcublas.so.12"])
    before = set(tmp_path.iterdir())
    assert "needs CUDA 12" in cli("export", "out", "--for-binary", program, code=3).err
    assert "there already" in cli("export", "app", code=2).err
    assert "only .tar" in cli("export", "out.zip", code=2).err
    file = prefix / "lib/libcublas.so.11"
    file.chmod(0o644)
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    assert "verify --repair" in cli("export", "out.tar", code=1).err
    assert set(tmp_path.iterdir()) == before


@needs_root
def test_in_a_bare_debian(cli, tmp_path, prefix):
    require("debootstrap", path=f"{os.environ['PATH']}:/usr/sbin")
    require_namespaces("--mount")
    root = tmp_path / "root"
    first_stage = ["debootstrap", "--foreign", "--variant=minbase", "bookworm", root]
    output(*first_stage, **{k: v for k, v in os.environ.items() if k.lower().endswith("_proxy")})
    program = executable(root / "main", needs=["libcublas.so.11"])
    cli("export", "cuda.tar", "--for-binary", program)
    (root / "opt/cuda").mkdir(parents=True)
    output("tar", "-C", root / "opt/cuda", "-xf", tmp_path / "cuda.tar")
    assert not list(root.glob("usr/bin/python*"))
    if (root / "proc").is_symlink():  # As debootstrap leaves it inside a container.
        (root / "proc").unlink()
        (root / "proc").mkdir()
    inside = f"mount --rbind /proc {root}/proc && chroot {root} /opt/cuda/run /main"
    maps = output("unshare", "--mount", "sh", "-c", inside)
    assert mapped(maps, "cublas") == ["/opt/cuda/lib/libcublas.so.11"]


@pytest.mark.parametrize(
    ("shell", "rest"),
    [("dotenv", "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"), ("github", "/mine")],
)
def test_lines_of_variables_start_a_program(cli, tmp_path, prefix, shell, rest):
    program = executable(tmp_path / "main", needs=["libcublas.so.11"])
    lines = cli("activate", "--shell", shell, env={"LD_LIBRARY_PATH": "/mine"}).out.splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    assert variables["LD_LIBRARY_PATH"] == f"{prefix}/lib:{rest}"
    assert mapped(output(program, **variables), "cublas")


def test_dotenv_holds_nothing_of_the_host_and_spares_the_images_programs(cli, prefix):
    host = {assignment.variable: f"{os.defpath}:/of-the-host" for assignment in ASSIGNMENTS}
    del host["GPU_ENV"]
    out = cli("activate", "--shell", "dotenv", env=host).out
    assert out == cli("activate", "--shell", "dotenv").out and "/of-the-host" not in out
    names = {line.partition("=")[0] for line in out.splitlines()}
    assert "CUDA_HOME" in names and names.isdisjoint({"PATH", "PYTHONPATH"})


def test_a_value_with_a_line_break_adds_no_variable(cli, prefix):
    env = {"CPATH": "/a\nEVIL=1"}
    assert "EVIL" not in cli("activate", "--shell", "dotenv", env=env).out
    out = cli("activate", "--shell", "github", env=env).out
    assert re.search(r"^CPATH<<(\w+)\n.*/a\nEVIL=1\n\1$", out, re.MULTILINE)


@pytest.mark.parametrize("earlier", [{}, {"LD_LIBRARY_PATH": "/image"}])
def test_dockers_lines_keep_the_images_paths(cli, prefix, earlier):
    """A Dockerfile expands `${NAME:+word}` as sh does."""
    lines = cli("activate", "--shell", "docker", env={"LD_LIBRARY_PATH": "/builder"}).out
    script = lines.replace("ENV ", "export ") + "printenv LD_LIBRARY_PATH XLA_FLAGS"
    assert output("sh", "-c", script, **earlier).splitlines() == [
        ":".join([f"{prefix}/lib", *earlier.values()]),
        f'--xla_gpu_cuda_data_dir="{prefix}"',
    ]


def test_a_path_that_no_search_path_can_hold(cli, tmp_path, prefix):
    assert "search paths" in cli("export", "at 10:30", code=2).err
    assert "standard output" in cli("export", "-", code=2).err
    cli("export", "out")
    moved = (tmp_path / "out").rename(tmp_path / "a:b")
    assert subprocess.run([moved / "run", "true"], capture_output=True).returncode == 2
