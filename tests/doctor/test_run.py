"""What `doctor --run` finds."""

import shlex

import pytest

from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.library_names import usual_names
from tests.support.programs import executable, failures, library
from tests.support.venvs import add_package, add_torch, make_venv
from tests.support.watched import UNTIL_SEEN, trying


@pytest.fixture
def until_seen(tmp_path):
    """The variables under which `trying` lasts until `doctor` has looked at it."""
    return {"TEST_WAITER": library(tmp_path / "libwaiter.so", source=UNTIL_SEEN)}


def test_a_hidden_failure_and_its_fix(cli, first, paste, driver_535, until_seen):
    arguments = trying("libcuda.so.1", "libcublas.so.11", "a 'b' $c")
    finding = first("library-missing", *arguments, env=driver_535)
    assert "libcublas.so.11" in finding["summary"]
    again = finding["fix"].replace(" -- ", " -- gpu-env doctor --run -- ", 1)
    assert "pass  run" in paste(again, driver_535 | until_seen)


def test_tries_that_end_well_raise_no_alarm(tmp_path, cli, driver_535, until_seen):
    folder = library(tmp_path / "lib/libcublas.so.11").parent
    names = ["libcuda.so", "libcuda.so.1", "libcublas.so.12", "libcublas.so.11", "libcublas.so"]
    names += ["libnccl-net.so", "libnvinfer.so.8", "libcupti.so.12", "libfoo.so"]
    env = {"LD_LIBRARY_PATH": f"{driver_535['LD_LIBRARY_PATH']}:{folder}"}
    result = cli("doctor", "--json", *trying(*names), env=env | until_seen)
    assert [each["id"] for each in result.json["findings"] if each["status"] != "pass"] == [
        "gpu-use"
    ]
    assert "on the CPU" in result.err
    loaded = {row["name"]: row["rule"] for row in result.json["programs"][0]["libraries"]}
    assert loaded == dict.fromkeys(["libcuda.so.1", "libcublas.so.11"], "LD_LIBRARY_PATH")


@pytest.mark.parametrize(("asker", "code"), [("libcublasLt.so.11", 0), ("libplug.so", 1)])
def test_only_cublas_does_without_nvrtc(tmp_path, cli, driver_535, asker, code):
    source = "void *dlopen(const char *, int); void *volatile found;\n"
    source += '__attribute__((constructor)) void f(void) { found = dlopen("libnvrtc.so", 1); }'
    opener = library(tmp_path / asker, source=source)
    result = cli("doctor", "--json", *trying("libcuda.so.1", opener), env=driver_535, code=code)
    assert failures(result) == ["library-missing"] * code


def test_an_earlier_major_does_not_excuse_a_later_failure(tmp_path, first):
    env = {"LD_LIBRARY_PATH": library(tmp_path / "lib/libcublas.so.11").parent}
    first("library-missing", *trying("libcublas.so.11", "libcublas.so.12"), env=env)


def test_of_two_majors_that_were_tried_the_drivers_is_taken(first, driver_535):
    finding = first(
        "library-missing", *trying("libcublas.so.13", "libcublas.so.12"), env=driver_535
    )
    assert "--kind cu12" in finding["fix"] and "so.13" not in finding["summary"]


def test_of_two_majors_that_were_tried_the_builds_own_is_taken(tmp_path, first, until_seen):
    site = make_venv(tmp_path / "venv")
    add_package(site, "cupy-cuda12x", "14.0.0", module="cupy")
    names = (site / "cupy/ext.so", "libcublas.so.13", "libcublas.so.12")
    assert "--kind cu12" in first("library-missing", *trying(*names), env=until_seen)["fix"]


def test_names_that_a_package_lists_as_it_fails_count_as_tries(tmp_path, first, until_seen):
    site = make_venv(tmp_path / "venv")
    add_package(site, "cupy-cuda12x", "14.0.0", module="cupy")
    tries = shlex.join(map(str, trying(site / "cupy/ext.so")[2:]))
    errors = [
        f'ImportError: Failure finding "{names}": No such file'
        for names in ("libnvrtc.so.13 or libnvrtc.so.12", "libcurand.so.11 or libcurand.so.10")
    ]
    job = f"{tries}; printf '%s\\n' {shlex.join(errors)}; false"
    finding = first("library-missing", "--run", "--", "sh", "-c", job, env=until_seen)
    assert "libnvrtc.so.12 and libcurand.so.10, which" in finding["summary"]


def test_of_the_names_that_a_log_lists_the_drivers_is_taken(tmp_path, first, driver_535):
    (tmp_path / "log").write_text(
        'Failure finding "libnvrtc.so.13 or libnvrtc.so.12": No such file'
    )
    finding = first("library-missing", "--log", tmp_path / "log", env=driver_535)
    assert "--kind cu12" in finding["fix"] and "so.13" not in finding["summary"]


def test_a_hidden_undefined_symbol(tmp_path, first, until_seen):
    env = {"LD_LIBRARY_PATH": library(tmp_path / "site/libnccl.so.2").parent} | until_seen
    source = "void ncclNew(void); void use(void) { ncclNew(); }"
    plug = library(tmp_path / "libgpu.so", needs=["libnccl.so.2"], source=source)
    assert "site/libnccl.so.2" in first("library-shadowed", *trying(plug), env=env)["summary"]


def test_a_hidden_missing_driver(first):
    first("driver-missing", *trying("libcuda.so.1"))


def test_a_wrapper_scripts_path_counts(tmp_path, cli):
    folder = library(tmp_path / "own/libcublas.so.11").parent
    waiting = {"source": UNTIL_SEEN, "body": "until_seen();"}
    program = executable(tmp_path / "main", needs=["libcublas.so.11"], **waiting)
    script = tmp_path / "start"
    script.write_text(f"#!/bin/sh\nLD_LIBRARY_PATH={folder} {program}\n")
    script.chmod(0o755)
    result = cli("doctor", "--json", "--run", "--", script)
    assert "never loaded NVIDIA's driver" in result.findings("run")[0]["summary"]
    assert result.json["programs"][0]["libraries"][0]["path"] == f"{folder}/libcublas.so.11"


def test_a_cpu_build_that_the_run_loaded(tmp_path, first, until_seen):
    site = make_venv(tmp_path / "venv")
    add_torch(site, "2.7.1+cpu", None)
    first("build-cpu-only", *trying(site / "torch/ext.so"), env=until_seen)


def test_a_run_that_loaded_from_two_dist_packages(tmp_path, first, until_seen):
    other = library(tmp_path / "usr/lib/python3/dist-packages/yaml/ext.so")
    add_torch(site := tmp_path / "usr/local/lib/python3.11/dist-packages", "2.7.1+cpu", None)
    first("build-cpu-only", *trying(other, site / "torch/ext.so"), env=until_seen)


def test_the_output_is_read_and_input_is_passed_on(first):
    command = ["--run", "--", "sh", "-c", "cat >&2; exit 3"]
    first("gpu-busy", *command, input="CUDA out of memory")
    assert "status 3" in first("run", *command, input="a typo")["summary"]


@pytest.mark.parametrize("shell", [[], ["sh", "-c", "./$0 > /dev/null", "main"]])
def test_a_brief_program_with_a_runpath_raises_no_alarm(tmp_path, cli, shell):
    library(tmp_path / "own/libcublas.so.11")
    program = executable(tmp_path / "main", needs=["libcublas.so.11"], runpath="$ORIGIN/own")
    result = cli("doctor", "--json", "--run", "--", *(shell or [program]))
    [link] = result.json["programs"][0]["libraries"]
    assert (link["path"], link["rule"]) == (f"{tmp_path}/own/libcublas.so.11", "RUNPATH")


def test_a_brief_program_that_no_word_names_raises_no_alarm(tmp_path, cli):
    library(tmp_path / "own/libcublas.so.11")
    executable(tmp_path / "main", needs=["libcublas.so.11"], runpath="$ORIGIN/own")
    assert failures(cli("doctor", "--json", "--run", "--", "sh", "-c", "./mai?; true")) == []


def test_a_hidden_damaged_library(tmp_path, first):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libcublas.so.11").touch()
    env = {"LD_LIBRARY_PATH": tmp_path / "lib"}
    finding = first("library-missing", *trying("libcublas.so.11"), env=env)
    assert f"{tmp_path}/lib/libcublas.so.11" in finding["summary"]


def test_a_hidden_lack_of_what_a_gpu_library_needs(tmp_path, first, until_seen):
    folder = library(tmp_path / "lib/libcudnn.so.8", needs=["libabsent.so.1"]).parent
    env = {"LD_LIBRARY_PATH": folder} | until_seen
    finding = first("library-missing", *trying("libcudnn.so.8"), env=env)
    assert "libabsent.so.1" in finding["summary"]


@pytest.mark.parametrize(("module", "code"), [("libs/cudnn.so", 0), ("libs/solver.so", 1)])
def test_only_a_plug_in_may_lack_its_library(tmp_path, cli, until_seen, module, code):
    folder = make_venv(tmp_path / "venv") / "cupy_backends/cuda"
    core = library(folder / "core.so")
    library(folder / module, needs=["libcudnn.so.8"])
    cli("doctor", *trying(core, "libcudnn.so.8"), env=until_seen, code=code)


def test_a_static_program_is_not_said_to_have_used_no_gpu(tmp_path, cli):
    program = executable(tmp_path / "main", flags=["-static"])
    [finding] = cli("doctor", "--json", "--run", "--", program).findings("run")
    assert finding["status"] == "skip" and "static" in finding["summary"]


def test_every_decoy_is_a_gpu_library():
    assert [name for name in usual_names() if not sonames.is_gpu_library(name)] == []


@pytest.mark.parametrize(
    "words", [["--run"], ["--run", "--", "no-such"], ["--run", "--log", "-", "true"]]
)
def test_bad_use(cli, words):
    assert "error" in cli("doctor", *words, code=2).err.lower()


def test_a_variable_in_the_commands_place_is_not_repeated(cli):
    said = cli("doctor", "--run", "--", "TOKEN=s3cret", "true", code=2).err
    assert "`env`" in said and "s3cret" not in said


def test_the_program_that_a_script_starts_is_named(tmp_path, first):
    program = executable(tmp_path / "train", needs=["libcublas.so.11"])
    finding = first("library-missing", "--run", "--", "sh", "-c", f"{program} 2>/dev/null; true")
    assert finding["summary"].startswith(f"{program} needs")


def test_a_run_that_recovers_only_warns(first):
    first("gpu-busy", "--run", "--", "echo", "CUDA out of memory", status="warn")
