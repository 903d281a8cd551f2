"""No job starts on files that a power cut emptied."""

import json
import os
import subprocess

import pytest

import gpu_env
from gpu_env.activation.link import link
from gpu_env.activation.modules.publish import Choices, write_modules
from gpu_env.model.reporter import Reporter
from gpu_env.prefix.cut_files import power_cut_damage
from gpu_env.prefix.shells.scripts import CUT_FILE_CHECK
from tests.activation.test_link import Venv
from tests.support.shells import run_steps

LIBRARY = "lib/libcublas.so.11"


@pytest.fixture
def installed(cli, small_site, tmp_path):
    cli(*small_site.install, *small_site.local, "--prefix", tmp_path / "lab's cuda")
    return tmp_path / "lab's cuda"


def cut(path, size=0):
    path.chmod(0o644)
    os.truncate(path, size)


def in_both(prefix):
    """What Python and sh say of the prefix."""
    in_sh = subprocess.check_output(["sh", "-c", CUT_FILE_CHECK, "sh", prefix], text=True)
    return "".join(power_cut_damage(str(prefix)) or ()), in_sh


def test_python_and_sh_find_every_cut_file(installed):
    assert in_both(installed) == ("", "")
    record = installed / "gpu-env.json"
    for name in [*json.loads(record.read_text())["files"], record.name]:
        whole = (installed / name).read_bytes()
        for size in (0, len(whole) // 2):
            cut(installed / name, size)
            assert all(f"its {name} is empty" in said for said in in_both(installed))
            (installed / name).write_bytes(whole)
    record.write_text(json.dumps(json.loads(record.read_text())))
    assert in_both(installed) == ("", "")


def test_every_way_in_refuses_until_the_repair(
    cli, installed, small_site, module_systems, tmp_path
):
    venv = Venv(tmp_path / "venv")
    link(venv.root, str(installed))
    write_modules(tmp_path / "modules", Choices(), Reporter())
    cut(installed / LIBRARY)

    for command in (["run", "true"], ["run", "--env", "auto", "true"], ["activate"]):
        done = cli(*command, code=1)
        assert LIBRARY in done.err and "verify --repair" in done.err and not done.out
    with pytest.raises(gpu_env.GpuEnvError, match="cut short"):
        gpu_env.activate()
    assert cli("list", "--json").json["environments"][0]["state"] == "damaged"
    [finding] = cli("doctor", "--json", code=1).findings("file-cut")
    assert finding["status"] == "fail"
    assert finding["steps"] == [{"run": ["gpu-env", "verify", "--repair", "--env", str(installed)]}]
    job = subprocess.run([venv.root / "bin/python", "-c", "print(1)"], capture_output=True)
    assert (job.returncode, job.stdout) == (1, b"") and LIBRARY.encode() in job.stderr
    for shell, script in {"bash": "activate.sh", "fish": "activate.fish"}.items():
        session = run_steps(shell, [f'source "{installed}/{script}" || true'], tmp_path, {})
        assert session.states[0] == session.states[1] and LIBRARY in session.err
    for system in module_systems.values():
        session = system.run("bash", ["module load gpu-env/site"], tmp_path / "modules")
        assert session.states[0] == session.states[1] and LIBRARY in session.err

    cli("verify", "--repair", *small_site.local)
    cli("run", "true")
    assert venv.python("print(1)") == "1"


def test_an_emptied_store_entry_is_not_installed(cli, installed, small_site, home):
    cut(installed / LIBRARY)
    cli(*small_site.install, *small_site.local, "--name", "second")
    assert (home / "envs/second" / LIBRARY).stat().st_size
