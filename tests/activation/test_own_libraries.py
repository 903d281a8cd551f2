"""A program's own libraries win over the environment's, which fills only what it lacks."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest

from gpu_env.operations.programs.library_links import links_folder
from gpu_env.prefix import record
from gpu_env.prefix.foreign import foreign_files
from gpu_env.prefix.shells import activation_code
from gpu_env.prefix.variables import LIBDEVICE, SPARE_STARTUP, STARTUP, activated, assignments_of
from tests.support.environments import make_environment
from tests.support.needs import require
from tests.support.programs import executable, library
from tests.support.shells import SHELLS, evaluate, run_steps
from tests.support.venvs import make_venv
from tests.support.ways import WAYS, Way

OURS, OWN, OTHER = 42, 7, 8
PART = "libcudnn_graph.so.11"
LIBRARIES = {"cudnn": PART, "cublas": "libcublas.so.11", "nvrtc": "libnvrtc.so.11.2"}
# As cuDNN does: late, and by the longest name first. The small environment's is 11.8.89.
OPENS_PART = f"""#include <dlfcn.h>
int answer(void) {{
    void *part = dlopen("libcudnn_graph.so.11.8.89", RTLD_NOW);
    part = part ? part : dlopen("{PART}", RTLD_NOW);
    return ((int (*)(void))dlsym(part, "answer"))();
}}"""
ASK = """import ctypes, os, sys
print(ctypes.CDLL(os.environ["MAIN"]).answer(), ctypes.CDLL("libcublas.so.11").answer())"""
KEPT = f"{OWN} {OURS}"


def answering(path, number, **linkage):
    return library(path, source=f"int answer(void) {{ return {number}; }}", **linkage)


def add_cudnn(folder, number=OWN):
    """Returns the variable that tells `ASK` of it."""
    answering(folder / PART, number)
    return {"MAIN": library(folder / "libcudnn.so.11", source=OPENS_PART, runpath="$ORIGIN")}


class Project:
    def __init__(self, root, number=OWN, place="nvidia/cudnn/lib"):
        self.root, self.python, self.site = root, root / "bin/python", make_venv(root)
        self.env = add_cudnn(self.site / place, number)


@pytest.fixture(scope="module")
def toolkits(tmp_path_factory):
    """As it is installed today, and as by a release that wrote no sitecustomize."""
    folder = tmp_path_factory.mktemp("toolkits")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPU_ENV_HOME", str(folder / "home"))
        new = make_environment(folder, "new", "--prefix", folder / "it's new", libraries=LIBRARIES)
    old = shutil.copytree(new.resolve(), folder / "old", symlinks=True)
    shutil.rmtree(old / STARTUP)
    environment = record.load(old)
    files, texts = (
        {path: value for path, value in table.items() if not path.startswith(STARTUP)}
        for table in (environment.files, environment.texts)
    )
    (old / "gpu-env.json").unlink()
    record.save(replace(environment, files=files, texts=texts), old)
    (old / LIBDEVICE).parent.mkdir(parents=True)
    (old / LIBDEVICE).touch()
    for name in ("libnvvm.so.4", "libcusolver.so.11"):
        answering(old / "lib" / name, OURS)
    return {"new": new, "old": old}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my venv")


@pytest.fixture
def into(request, toolkits, tmp_path):
    def way(name, age="new", system="modules"):
        modules = request.getfixturevalue("module_systems")[system] if name == "module" else None
        return Way(name, toolkits[age], tmp_path, modules)

    return way


def test_without_the_remedy_the_part_is_ours(toolkits, project):
    env = os.environ | project.env | {"LD_LIBRARY_PATH": toolkits["new"] / "lib"}
    printed = subprocess.check_output([project.python, "-c", ASK], env=env, text=True)
    assert printed == f"{OURS} {OURS}\n"


@pytest.mark.parametrize("age", ["new", "old"])
@pytest.mark.parametrize("way", WAYS)
def test_a_python_and_its_children_keep_their_own(into, project, tmp_path, way, age):
    other = Project(tmp_path / "other", OTHER)
    plain = tmp_path / "plain"
    make_venv(plain)
    part = f"import ctypes; print(ctypes.CDLL('{PART}').answer())"
    (tmp_path / "train.py").write_text(f"""
import multiprocessing, os, subprocess
def ask():
    exec({ASK!r})
if __name__ == "__main__":
    ask()
    child = multiprocessing.get_context("spawn").Process(target=ask)
    child.start(), child.join()
    env = dict(os.environ, MAIN={str(other.env["MAIN"])!r})
    subprocess.run([{str(other.python)!r}, "-c", {ASK!r}], env=env)
    subprocess.run([{str(plain / "bin/python")!r}, "-c", {part!r}])
""")
    (tmp_path / "train.sh").write_text('"$PYTHON" train.py')
    env = {"PYTHON": project.python, "PYTHONUNBUFFERED": 1, "PYTHONDONTWRITEBYTECODE": ""}

    printed = into(way, age).run(project.root, ["bash", "train.sh"], **env, **project.env)

    assert printed.splitlines() == [KEPT, KEPT, f"{OTHER} {OURS}", str(OURS)]
    assert not foreign_files(record.load(into(way).prefix))


@pytest.mark.parametrize("place", ["nvidia/cu13/lib", "torch/lib", "gpu.libs", "../.."])
@pytest.mark.parametrize("way", ["activate", "link"])
def test_each_place_counts_and_brings_nothing_else_to_the_front(into, tmp_path, way, place):
    project = Project(tmp_path / "venv", place=place)
    if place == "../..":
        (project.root / "conda-meta").mkdir()
    answering(project.site / place / "libunrelated.so.1", 1)
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-I', '-c', {ASK!r}])"
    assert into(way).run(project.root, [project.python, "-c", child], **project.env) == KEPT

    show = "import os; print(os.environ['LD_LIBRARY_PATH'])"
    path = into(way).run(project.root, [project.python, "-c", show]).split(":")
    assert not any(Path(folder, "libunrelated.so.1").exists() for folder in path)


@pytest.mark.parametrize("variable", ["PYTHONPATH", "PYTHONUSERBASE"])
def test_packages_outside_a_venv_count(into, tmp_path, variable):
    site = sysconfig.get_path("purelib", "posix_user", {"userbase": str(tmp_path / "user")})
    env = add_cudnn(Path(site, "nvidia/cudnn/lib"))
    env[variable] = site if variable == "PYTHONPATH" else tmp_path / "user"
    assert into("activate").run(None, [sys._base_executable, "-c", ASK], **env) == KEPT


def test_a_library_behind_a_link_finds_its_neighbours(into, tmp_path):
    project = Project(tmp_path / "venv", place="torch/lib")
    needs = ["libcublasLt.so.11", "libz-0123abcd.so.1"]
    for name in needs:
        library(project.site / "torch/lib" / name)
    answering(project.site / "torch/lib/libcublas.so.11", OWN, needs=needs, runpath="$ORIGIN")
    assert into("run").run(None, [project.python, "-c", ASK], **project.env) == f"{OWN} {OWN}"


@pytest.mark.parametrize("way", ["run", "link"])
def test_with_two_majors_each_name_leads_to_its_own(into, project, way):
    answering(project.site / "nvidia/cu13/lib/libcublas.so.13", 13)
    answering(project.site / "nvidia/cu13/lib" / PART, 13)
    answering(project.site / "nvidia/cublas/lib/libcublas.so.11", 11)
    code = "import ctypes, sys; print(*(ctypes.CDLL(name).answer() for name in sys.argv[1:]))"
    command = [project.python, "-c", code, "libcublas.so", "libcublas.so.11", PART]
    assert into(way).run(project.root, command) == f"11 11 {OWN}"


def test_of_two_copies_that_the_prefix_lacks_each_package_keeps_the_one_it_chose(into, project):
    source = "int answer(void); int ask(void) { return answer(); }"
    answering(project.site / "nvidia/cu13/lib/libcublas.so.13", 13)
    users = {}
    for package, number in (("cusparse", 12), ("cu13", 13)):
        folder = answering(project.site / f"nvidia/{package}/lib/libcusparse.so.12", number).parent
        linkage = {"needs": ["libcusparse.so.12"], "runpath": folder}
        users[number] = library(project.site / f"user{number}.so", source=source, **linkage)
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).ask())"
    for number, user in users.items():
        assert into("run").run(None, [project.python, "-c", code, user]) == str(number)


def test_a_link_gives_the_venvs_copy_to_code_that_knows_no_way_to_it(into, project):
    source = "int answer(void); int ask(void) { return answer(); }"
    user = library(project.site / "gpu/ext.so", source=source, needs=[PART])
    code = f"import ctypes; print(ctypes.CDLL({str(user)!r}).ask())"
    assert into("link").run(project.root, [project.python, "-c", code]) == str(OWN)


@pytest.mark.parametrize("seen", ["interpreter", "launcher", "first line", "active", "folder"])
def test_run_protects_a_python_that_skips_our_sitecustomize(into, tmp_path, seen):
    project = Project(tmp_path / (".venv" if seen == "folder" else "venv"))
    (tmp_path / "train.py").write_text(f"#!{project.python} -E\n{ASK}")
    (tmp_path / "train.py").chmod(0o755)
    (tmp_path / "train.sh").write_text(f"PYTHONPATH=. {project.python} train.py")
    command = {
        "interpreter": [project.python, "-I", "train.py"],
        "launcher": ["timeout", "100", project.python, "-I", "train.py"],
        "first line": ["./train.py"],
    }.get(seen, ["bash", "train.sh"])
    active = project.root if seen == "active" else ""
    assert into("run").run(None, command, VIRTUAL_ENV=active, **project.env) == KEPT


@pytest.mark.parametrize("age", ["new", "old"])
@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_puts_the_active_venv_first_until_it_leaves(
    toolkits, project, tmp_path, shell, age
):
    prefix = str(toolkits[age])
    (tmp_path / "code").write_text(activation_code(shell, prefix, assignments_of(prefix)))
    enter = evaluate(shell, "/bin/cat code")
    start = {"VIRTUAL_ENV": str(project.root), "LD_LIBRARY_PATH": "", "PYTHONPATH": ""}

    session = run_steps(shell, [enter, enter, "gpu_env_deactivate"], tmp_path, start)

    before, inside, again, after = session.states
    command = [project.python, "-I", "-c", ASK]
    assert subprocess.check_output(command, env=inside | project.env, text=True).strip() == KEPT
    assert activated(prefix, inside) == activated(prefix, before)
    assert inside == again and after == before and not session.err


@pytest.mark.parametrize("age", ["new", "old"])
@pytest.mark.parametrize("start", [{}, {"LD_LIBRARY_PATH": "", "PYTHONPATH": ""}])
def test_so_does_a_module(cli, system, toolkits, project, tmp_path, age, start):
    cli("module", "--dir", "modules", "--env", toolkits[age])
    (tmp_path / "code").write_text(cli("activate", "--env", toolkits["new"], "--shell", "sh").out)
    steps = ["module load gpu-env/new", ". ./code", "gpu_env_deactivate", "module unload gpu-env"]
    start = start | {"VIRTUAL_ENV": str(project.root)}

    before, loaded, _, resumed, after = system.run(
        "bash", steps, tmp_path / "modules", start
    ).states

    for state in (loaded, resumed):
        command = [project.python, "-I", "-c", ASK]
        assert subprocess.check_output(command, env=state | project.env, text=True).strip() == KEPT
    assert SPARE_STARTUP not in loaded["PYTHONPATH"]
    assert (Path(loaded["PYTHONPATH"]) / "sitecustomize.py").is_file()
    assert after == before


def test_an_export_protects_where_gpu_env_is_absent(cli, toolkits, project, tmp_path):
    cli("export", "--env", toolkits["old"], "out")
    command = [tmp_path / "out/run", project.python, "-c", ASK]
    assert subprocess.check_output(command, env=project.env, text=True).strip() == KEPT


@pytest.mark.parametrize("reach", ["itself", "through a library", "stubs", "nothing"])
def test_a_native_program_keeps_what_its_runpath_finds(into, project, tmp_path, reach):
    folder = tmp_path / "app" / ("stubs" if reach == "stubs" else "cuda")
    answering(folder / PART, OTHER)
    runpath = "$ORIGIN" if reach == "nothing" else f"$ORIGIN/../{folder.name}"
    linkage = {"needs": [PART], "runpath": runpath}
    if reach == "through a library":
        library(tmp_path / "app/lib/libapp.so", **linkage)
        linkage = {"needs": ["libapp.so"], "runpath": "$ORIGIN/../lib"}
    body = 'printf("%d ", ((int (*)(void))dlsym(0, "answer"))());'
    program = executable(tmp_path / "app/bin/app", body=body, **linkage)
    (tmp_path / "shortcut").symlink_to(program)

    printed = into("run").run(None, ["./shortcut"], VIRTUAL_ENV=project.root)

    assert int(printed.split()[0]) == (OURS if reach in ("stubs", "nothing") else OTHER)


@pytest.mark.parametrize("way", WAYS)
def test_xla_is_sent_to_the_programs_own_compiler(into, project, tmp_path, way):
    own = project.site / "nvidia/cuda_nvcc"
    (own / "nvvm/libdevice").mkdir(parents=True)
    make_venv(tmp_path / "plain")
    show = "import os; print(os.environ['CUDA_ROOT'], os.environ['XLA_FLAGS'], flush=True)"
    code = f"{show}; os.execv('plain/bin/python', ['plain/bin/python', '-c', {show!r}])"

    way = into(way, "old")
    printed = way.run(project.root, [project.python, "-c", code], XLA_FLAGS="--mine")

    lines = [f'{root} --xla_gpu_cuda_data_dir="{root}" --mine' for root in (own, way.prefix)]
    assert printed.splitlines() == lines


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("major", ["11.0", "13"])
def test_xla_of_another_major_keeps_the_systems_compiler(into, project, tmp_path, way, major):
    library(project.site / f"nvidia/cuda_runtime/lib/libcudart.so.{major}")
    (system := tmp_path / "toolkit/bin").mkdir(parents=True)
    (system / "ptxas").touch()
    answering(tmp_path / "toolkit/nvvm/lib64/libnvvm.so.4", OTHER)
    show = "import ctypes, os; print(os.environ['CUDA_ROOT'], os.environ['XLA_FLAGS'], "
    show += "ctypes.CDLL('libnvvm.so.4').answer())"

    way = into(way, "old")
    path = f"{system}:{os.environ['PATH']}"
    printed = way.run(project.root, [project.python, "-c", show], PATH=path)

    root, nvvm = (system.parent, OTHER) if major == "13" else (way.prefix, OURS)
    assert printed == f'{root} --xla_gpu_cuda_data_dir="{root}" {nvvm}'


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("version", "winner"), [("11.4.1", OURS), ("11.8.0", OWN)])
def test_half_a_set_yields_where_ours_need_a_later_one(into, project, way, version, winner):
    (project.site / "cupy").mkdir()
    (project.site / f"nvidia_cublas_cu11-{version}.dist-info").mkdir()
    answering(project.site / "nvidia/cublas/lib/libcublas.so.11", OWN)
    printed = into(way, "old").run(project.root, [project.python, "-c", ASK], **project.env)
    assert printed == f"{OWN} {winner}"


FINDER = """import ctypes
for name in ("libnvrtc.so.13", "libnvrtc.so.11.2"):
    try:
        print(ctypes.CDLL(name).answer())
        break
    except OSError:
        pass"""


@pytest.mark.parametrize(
    ("way", "package", "found"),
    [*((way, "cuda_bindings-11.8.7", OURS) for way in WAYS), ("run", "cuda_bindings-13.0.1", 13)],
)
def test_the_finder_takes_another_major_only_for_its_packages(into, tmp_path, way, package, found):
    site = make_venv(tmp_path / "venv")
    for folder in ("cuda/pathfinder", f"{package}.dist-info"):
        (site / folder).mkdir(parents=True)
    (site / "cuda/pathfinder/__init__.py").write_text(FINDER)
    answering(tmp_path / "outside/libnvrtc.so.13", 13)
    code = "import ctypes, cuda.pathfinder; print(ctypes.CDLL('libnvrtc.so.13').answer())"
    command = [tmp_path / "venv/bin/python", "-c", code]
    printed = into(way).run(tmp_path / "venv", command, LD_LIBRARY_PATH=tmp_path / "outside")
    assert printed.split() == [str(found), "13"]


@pytest.mark.parametrize("place", ["site", "PYTHONPATH"])
def test_another_sitecustomize_runs_once_and_the_start_is_unchanged(into, tmp_path, place):
    project = Project(tmp_path / "venv")
    (project.site if place == "site" else tmp_path).joinpath("sitecustomize.py").write_text(
        "print('theirs', flush=True); mark = 1"
    )
    (tmp_path / "train").write_text(f"""#!{project.python} -O
import os, sitecustomize, sys
print(sitecustomize.mark, sys.flags.optimize, sys.argv, input(), open("/proc/self/comm").read())
print([path for path in sys.path if {STARTUP!r} in path], os.environ.get("GPU_ENV_RESTARTED"))
{ASK}""")
    (tmp_path / "train").chmod(0o755)
    env = project.env | {"PYTHONPATH": tmp_path if place == "PYTHONPATH" else ""}
    printed = into("run").run(None, ["sh", "-c", "echo typed | ./train '' 'a b'"], **env)
    lines = ["1 1 ['./train', '', 'a b'] typed train", "", "[] None", KEPT]
    assert printed.splitlines()[-5:] == ["theirs", *lines]
    assert printed.count("theirs") == (1 if place == "site" else 2)  # gpu-env's Python says it too.


def test_a_fault_in_another_sitecustomize_is_still_reported(cli, toolkits, project):
    (project.site / "sitecustomize.py").write_text("import absent_module")
    assert "absent_module" in cli("run", "--env", toolkits["new"], project.python, "-c", "").err


def test_a_python_with_nothing_of_nvidias_loads_none_of_our_code(into, tmp_path):
    library(make_venv(tmp_path / "venv") / "pycurl.libs/libcurl-0123abcd.so.4")
    code = "import sys; print(sorted(sys.modules.keys() - {'sitecustomize'}))"
    command = [tmp_path / "venv/bin/python", "-c", code]
    assert into("run").run(None, command) == subprocess.check_output(command, text=True).strip()


def test_an_embedded_python_keeps_its_own_and_its_host_starts_once(into, project, tmp_path):
    folder, name = sysconfig.get_config_vars("LIBDIR", "INSTSONAME")
    if ".so" not in name or not Path(folder, name).exists():
        pytest.skip("needs a Python that was built as a shared library")
    host = executable(
        tmp_path / "host",
        body="""puts("start"); fflush(stdout); ((void (*)(void))dlsym(0, "Py_Initialize"))();
            ((int (*)(char *))dlsym(0, "PyRun_SimpleString"))(getenv("CODE"));""",
        needs=[name],
        runpath=folder,
    )
    code = f"import ctypes; print(ctypes.CDLL('{PART}').answer(), flush=True)"
    env = {"CODE": code, "PYTHONPATH": project.site}
    assert into("activate").run(None, [host], **env).split()[:2] == ["start", str(OWN)]


def test_another_python_is_protected_or_left_alone(into, project):
    """TEST_OTHER_PYTHON may be as old as 2.7."""
    python = os.environ.get("TEST_OTHER_PYTHON", "/usr/bin/python3")
    require(python)
    code = f"import sys; sys.stdout.write('%d ' % (sys.version_info >= (3, 6)))\n{ASK}"
    printed = into("activate").run(
        None, [python, "-c", code], PYTHONPATH=project.site, **project.env
    )
    assert printed in (f"1 {KEPT}", f"0 ({OURS}, {OURS})", f"0 {OURS} {OURS}")


def test_the_copied_code_is_python_36():
    for path in Path(SPARE_STARTUP).rglob("*.py"):
        tree = ast.parse(path.read_text(), feature_version=(3, 6))
        notes = [node.annotation for node in ast.walk(tree) if isinstance(node, ast.arg)]
        assert all(isinstance(note, ast.Name | ast.Constant | None) for note in notes), path


@pytest.mark.parametrize("cache", ["private", "open", "under an open one", "a link", "a file"])
def test_links_go_to_a_private_folder_where_the_home_takes_none(monkeypatch, home, tmp_path, cache):
    home.write_text("As good as read-only, even for root.")
    first, second = tmp_path / "cache/gpu-env/links", tmp_path / "runtime"
    first.parent.mkdir(parents=True, mode=0o700)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(second))
    if cache == "open":
        first.mkdir()
        first.chmod(0o777)
    elif cache == "under an open one":
        first.parent.chmod(0o777)
    elif cache == "a link":
        first.symlink_to(tmp_path)
    elif cache == "a file":
        first.touch()

    folder = Path(links_folder({"libcublas.so.11": os.devnull}))

    assert folder.is_relative_to(first if cache == "private" else second)
    assert folder.parent.stat().st_mode & 0o077 == 0
    assert (folder / "libcublas.so.11").readlink() == Path(os.devnull)
    assert links_folder({"libcublas.so.11": os.devnull}) == str(folder)


def test_links_that_are_gone_are_made_again(into, project, tmp_path):
    command = ["sh", "-c", 'rm -r "$XDG_CACHE_HOME/gpu-env/links"; exec "$@"', "sh", project.python]
    assert into("run").run(None, [*command, "-c", ASK], **project.env) == KEPT
