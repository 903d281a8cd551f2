import pickle
import subprocess
import sys

import pytest

import gpu_env
from tests.support.driver import stand_in_driver


def test_every_public_name_exists_and_no_other():
    assert all(getattr(gpu_env, name) for name in gpu_env.__all__)
    with pytest.raises(AttributeError):
        gpu_env.make_plan  # noqa: B018


def test_an_error_crosses_to_another_process():
    error = pickle.loads(pickle.dumps(gpu_env.NoFitError("what", cause="why", hint="how")))
    assert (str(error), error.exit_code) == ("what\n  cause: why\n  hint: how", 3)


def test_detect(monkeypatch, tmp_path):
    machine = stand_in_driver(tmp_path, driver="535.104.05", cuda="12.2", gpus=[("A100", "8.0")])
    for name, value in machine.items():
        monkeypatch.setenv(name, str(value))
    host = gpu_env.detect()
    assert (host.driver, host.gpus) == ("535.104.05", (gpu_env.Gpu("A100", "8.0"),))


def test_resolve():
    target = gpu_env.Target(driver="535.104.05", archs=("8.0",), platform="linux-x86_64")
    plan = gpu_env.resolve(target=target, only=["cudnn"], cudnn=8)
    assert (plan.kind, plan.wheel("cudnn").version) == ("cu121", "8.9.7.29")
    with pytest.raises(gpu_env.NoFitError, match="hint:"):
        gpu_env.resolve("cu130", target=target)


def test_install_smoke_and_activate_in_a_running_process(small_site, capfd):
    done = gpu_env.install(
        "site",
        manifest=small_site.manifest,
        wheelhouse=small_site.wheels,
        only="curand",
        smoke=False,
    )
    assert (done.environment.name, done.downloaded_bytes, done.findings) == ("site", 0, ())
    assert capfd.readouterr() == ("", "")

    library = done.environment.prefix / "lib/libcurand.so.10"
    [finding] = gpu_env.smoke("site", only=["load"])
    assert (finding.status, finding.library) == ("pass", str(library))

    notebook = (
        "import ctypes, gpu_env;"
        "print(*gpu_env.activate('site'), ctypes.CDLL('libcurand.so.10').answer())"
    )
    assert subprocess.check_output([sys.executable, "-c", notebook], text=True) == f"{library} 42\n"


def test_a_target_may_hold_one_text_and_a_path_may_start_with_a_tilde(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "node.csv").write_text("NVIDIA A100, 535.104.05, 8.0\n")
    for target in (gpu_env.Target("535.104.05", "8.0"), gpu_env.Target(files="~/node.csv")):
        assert gpu_env.resolve(target=target).kind == "cu121"
