"""Installing on Windows, under wine, with NVIDIA's own DLLs."""

import time

import pytest

from tests.support.index import Index
from tests.support.wine import GPU_ENV
from tools.platforms import WINDOWS_PYTHON, on_windows

pytestmark = [pytest.mark.wine, pytest.mark.index]

HOLD = "import ctypes; ctypes.CDLL('cudart64_12.dll'); print(flush=True); input()"
VERSION = """
import ctypes
version = ctypes.c_int()
ctypes.CDLL('nvrtc64_120_0.dll').nvrtcVersion(ctypes.byref(version), ctypes.byref(ctypes.c_int()))
print(version.value)
"""


def names(windows):
    return [row["name"] for row in windows("list", "--json").json["environments"]]


def test_one_command_installs_what_fits_and_nvrtc_compiles(windows, wheels):
    done = windows("install", "--only", "runtime,nvrtc", "--wheelhouse", wheels, "--json")
    prefix = windows.home / "envs/cu126"
    assert done.json["prefix"] == on_windows(prefix)
    checks = [*done.findings("load"), *done.findings("nvrtc")]
    assert [check["status"] for check in checks] == ["pass"] * 3
    assert all(check["library"].startswith(on_windows(prefix)) for check in checks)
    assert {check["status"] for check in done.findings("determinant")} == {"skip"}
    assert not any(path.is_symlink() for path in windows.home.rglob("*"))
    assert windows("run", "--", WINDOWS_PYTHON, "-c", VERSION).out == "12\n"
    windows("remove", "cu126")
    windows("gc")
    assert windows.files() == [] and not prefix.exists()


def test_the_determinant_and_mnist_compute_through_opencl(windows):
    done = windows("install", "--kind", "opencl", "--json")
    for id in ("opencl-determinant", "opencl-mnist"):
        assert [(f["status"], f["device_type"]) for f in done.findings(id)] == [("pass", "cpu")]


def test_a_killed_install_is_absent_and_goes_on_from_its_bytes(windows, wheels):
    size = next(wheels.glob("nvidia_cuda_nvrtc*")).stat().st_size
    with Index(wheels) as index:
        command = ("install", "--only", "nvrtc", "--index-url", index.url, "--no-smoke", "--json")
        index.rate, index.stall_at = 4_000_000, size // 2
        process = windows.start(*GPU_ENV, *command)
        while process.poll() is None and not saved(windows) > size // 4:
            time.sleep(0.1)
        process.kill()
        process.communicate()
        before, index.rate, index.stall_at = saved(windows), None, None
        assert names(windows) == [] and before > size // 4
        assert windows(*command).json["downloaded_bytes"] <= size - before
    windows("verify")


def saved(windows):
    journals = windows.home.glob("store-v1/partial/*.journal")
    rows = (line.split() for path in journals for line in path.read_text().split("\n")[1:-1])
    return sum(int(end) - int(start) for start, end in rows)


def test_a_dll_in_use_stops_no_install_and_is_not_deleted(windows, install):
    install()
    with windows.waiting(*GPU_ENV, "run", "--", WINDOWS_PYTHON, "-c", HOLD):
        install(only="runtime,nvjpeg")
        assert "a running program" in windows("gc").err
        assert "python.exe" in windows("remove", "cu126", code=1).err
        assert "stays on disk" in windows("remove", "cu126", "--force").err
        assert names(windows) == []
        windows("gc")
        install()
        windows("verify")
    windows("remove", "cu126")
    windows("gc")
    assert windows.files() == []


def test_a_scanner_that_holds_each_file_for_a_moment_stops_nothing(windows, wheels):
    windows.variables["TEST_SCANNER"] = 1
    with Index(wheels) as index:
        for only in ("runtime", "runtime,nvjpeg"):
            windows("install", "--only", only, "--index-url", index.url, "--no-smoke")
        windows("download", "--only", "runtime", "--index-url", index.url, "--dir", "wheels")
    assert [path.suffix for path in (windows.folder / "wheels").iterdir()] == [".whl"]
    windows("default", "cu126")
    windows("remove", "cu126")
    windows("gc")
    assert windows.files() == []


def test_a_changed_dll_is_found_and_mended(windows, wheels, install):
    install()
    [dll] = windows.home.glob("envs/cu126/.gpu-env/gen-*/bin/cudart64_12.dll")
    dll.write_bytes(b"")
    assert "verify --repair" in windows("run", "--", "cmd", "/c", "ver", code=1).err
    assert windows("verify", "--json", code=1).findings("file-changed")
    windows("verify", "--repair", "--wheelhouse", wheels, "--offline")


def test_a_prefix_elsewhere_has_a_name_and_the_last_install_is_the_default(windows, install):
    install()
    elsewhere = windows.folder / "my cuda"
    install("--prefix", elsewhere, "--name", "mine")
    install("--name", "aside", "--no-default")
    install()
    assert windows("default", "--json").json["name"] == "mine"
    nested = windows("run", "--env", "aside", "--", *GPU_ENV, "list", "--json")
    assert len(nested.json["environments"]) == 3
    windows("remove", f"Z:{elsewhere}")
    assert list(elsewhere.iterdir()) == []
    assert windows("default", "--json").json["name"] == "cu126"


def test_a_home_that_makes_paths_too_long_is_refused_with_the_cure(windows, install):
    error = install(only="cccl", env={"GPU_ENV_HOME": windows.folder / ("x" * 60)}, code=1)
    assert "limit of 259" in error.err and "shorter by" in error.err


@pytest.mark.parametrize("name", ["nul", "v1."])
def test_a_name_that_windows_would_change_is_refused(install, name):
    assert "choose another --name" in install("--name", name, code=2).err


def test_letter_case_does_not_count_in_a_name(windows, install):
    prefix = install("--name", "Small").json["prefix"]
    assert install("--name", "SMALL").json["prefix"] == prefix
    windows("default", "sMALL")
    assert windows("default", "--json").json["name"] == "Small"
    windows("remove", "small")
    assert names(windows) == []


def test_an_absent_drive_and_a_quote_that_a_backslash_kept_are_named(windows, install):
    assert "Q:" in install("--prefix", "Q:\\cuda", code=1).err
    assert "Q:" in install(env={"GPU_ENV_HOME": "Q:\\home"}, code=1).err
    download = ("download", "--only", "runtime", "--dir")
    assert "Q:" in windows(*download, "Q:\\wheels", code=1).err
    assert "the last backslash" in windows(*download, 'my wheels"', code=2).err


def test_gc_finishes_a_forced_removal_of_a_changed_dll(windows, install):
    install()
    [dll] = windows.home.glob("envs/cu126/.gpu-env/gen-*/bin/cudart64_12.dll")
    with dll.open("ab") as file:
        file.write(b"mine")
    with windows.waiting(*GPU_ENV, "run", "--", WINDOWS_PYTHON, "-c", HOLD):
        assert "stays on disk" in windows("remove", "cu126", "--force").err
    windows("gc")
    assert windows.files() == []


def test_a_lock_from_windows_installs_there(windows, wheels, cli):
    with Index(wheels) as index:
        windows("lock", "--only", "runtime", "--index-url", index.url, "-o", "pylock.w.toml")
    windows("install", "--lock", "pylock.w.toml", "--wheelhouse", wheels, "--no-smoke")
    assert b"\r" not in (windows.folder / "pylock.w.toml").read_bytes()
    lock = ("--lock", windows.folder / "pylock.w.toml", "--force")
    assert "for Linux only" in cli("install", *lock, code=2).err


def test_the_index_in_pips_file_for_windows_is_used(windows, wheels):
    with Index(wheels) as index:
        (windows.folder / "pip").mkdir()
        (windows.folder / "pip/pip.ini").write_text(f"[global]\r\nindex-url = {index.url}\r\n")
        # wine sets USERPROFILE itself.
        line = f"set USERPROFILE={on_windows(windows.folder)}&& gpu-env download --only runtime"
        windows.run("cmd", "/c", line)
        assert len(index.fetched()) == 1


@pytest.mark.parametrize(
    ("words", "feature"),
    [
        (["module", "--dir", "x"], "module"),
        (["fleet"], "fleet"),
        (["export", "x"], "export"),
        (["doctor", "--run", "--", "cmd"], "doctor --run"),
        (["install", "--with", "compiler"], "compiler"),
        (["install", "--with", "compat"], "compat"),
        (["list"], "a site"),
    ],
)
def test_what_is_left_out_says_so(windows, words, feature):
    env = {"GPU_ENV_SITE": windows.folder} if feature == "a site" else {}
    first = windows(*words, env=env, code=2).err.splitlines()[0]
    assert first == f"error: {feature} is not available on Windows"
