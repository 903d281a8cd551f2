"""`doctor --fix`."""

import os

import pytest

from tests.support.environments import gpu_env, make_environment, small_wheels
from tests.support.programs import executable, failures, mapped
from tests.support.venvs import add_torch, make_venv

RUNTIME = "libcudart.so.11.0"


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A cu118 with only a runtime, which passes the smoke test where there is no driver."""
    folder = tmp_path_factory.mktemp("runtime")
    wheels, manifest = small_wheels(folder), folder / "cu118.toml"
    gpu_env("manifest", "--kind", "cu118", "--cuda", "11.8", "-o", manifest, wheels)
    return {"GPU_ENV_MANIFEST": manifest, "GPU_ENV_WHEELHOUSE": wheels, "GPU_ENV_OFFLINE": "true"}


def default(cli):
    return cli("run", "--", "printenv", "GPU_ENV", code=None).out.strip()


def test_nothing_is_run_unasked(tmp_path, cli):
    program = executable(tmp_path / "main", body='fopen("ran", "w");', needs=["libm.so.6"])
    cli("doctor", "--fix", "--", program)
    assert not os.path.exists(tmp_path / "ran")


def test_fix_installs_and_looks_again(tmp_path, cli, paste, sources):
    program = executable(tmp_path / "my app/main", needs=[RUNTIME])
    result = cli("doctor", "--fix", "--json", "--", program, env=sources)
    assert failures(result) == [] and result.findings("libraries")[0]["status"] == "pass"
    [name] = [each["name"] for each in cli("list", "--json").json["environments"]]
    assert f"gpu-env run --env {name}" in result.err
    assert mapped(paste(f"gpu-env run --env {name} -- '{program}'"), "libcudart")
    assert default(cli) == ""


def test_the_job_is_started_once(tmp_path, cli, paste, sources):
    program = executable(tmp_path / "main", needs=[RUNTIME])
    job = ["sh", "-c", f"echo started >> {tmp_path}/starts; {program}"]
    result = cli("doctor", "--fix", "--json", "--run", "--", *job, env=sources)
    assert (tmp_path / "starts").read_text() == "started\n"
    [finding] = result.findings("library-missing")
    assert finding["status"] == "skip" and finding["fix"] in result.err
    assert mapped(paste(finding["fix"]), "libcudart")


@pytest.mark.parametrize("run", [[], ["--run"]])
@pytest.mark.parametrize("is_pasted", [False, True])
def test_the_default_stays(tmp_path, cli, paste, sources, run, is_pasted):
    usual = make_environment(tmp_path, cuda="12.1", libraries={"curand": "libcurand.so.10"})
    words = [*run, "--", executable(tmp_path / "main", needs=[RUNTIME])]
    if is_pasted:
        fix = cli("doctor", "--json", *words, env=sources, code=1).json["findings"][0]["fix"]
        paste(fix, sources, sources=[])
    else:
        cli("doctor", "--fix", *words, env=sources)
    assert len(cli("list", "--json").json["environments"]) == 2
    assert default(cli) == str(usual)


def test_an_environment_that_fails_its_smoke_test_is_no_fix(tmp_path, cli, driver_535, small_cu118):
    """These libraries compute nothing."""
    env = {"GPU_ENV_MANIFEST": small_cu118[1], "GPU_ENV_WHEELHOUSE": small_cu118[3]}
    program = executable(tmp_path / "main", needs=["libcublas.so.11"])
    result = cli("doctor", "--fix", program, env=driver_535 | env, code=1)
    assert "A check failed" in result.err and "the fix failed" in result.err


def test_fix_imports_nothing_from_the_working_folder(tmp_path, cli, sources):
    (tmp_path / "click.py").write_text("raise SystemExit(7)")
    program = executable(tmp_path / "main", needs=[RUNTIME])
    assert failures(cli("doctor", "--fix", "--json", program, env=sources)) == []


def test_fix_leaves_what_is_not_ours(tmp_path, cli):
    site = make_venv(tmp_path / "venv")
    add_torch(site, "2.7.1+cpu", None)
    assert "nothing was changed" in cli("doctor", "--fix", site.parents[2], code=1).err


@pytest.mark.parametrize("options", [[], ["-v"]])
def test_verbose_reaches_the_checks_of_a_fix(tmp_path, cli, sources, options):
    program = executable(tmp_path / "main", needs=[RUNTIME])
    said = cli("doctor", "--fix", *options, program, env=sources).err
    assert ("this environment has no cublas" in said) == bool(options)
    assert "cublas" in said and "did not run" in said
