"""`sync` on Windows, under wine."""

import os
import random

import pytest

from tests.support.wheels import build_wheel
from tests.support.wine import compile_c
from tools.platforms import on_windows

pytestmark = [pytest.mark.wine, pytest.mark.index]

KERNEL = (
    "int cudaRuntimeGetVersion(int *); int ask(void) { int v; return cudaRuntimeGetVersion(&v); }"
)
MODULE = b"""
import ctypes, os, sys
def main():
    ctypes.CDLL(os.path.join(os.path.dirname(__file__), "kernel.dll"))
    print(sys.prefix)
"""


def demo(folder, name, version, files):
    about = {"entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n"}
    files = {**files, f"{name}/__init__.py": MODULE}
    build_wheel(folder, name, version, files, tag="py3-none-win_amd64", about=about)


def test_sync_makes_a_venv_whose_scripts_get_their_dlls(windows, wheels, cudart):
    project, house = windows.folder / "my project", windows.folder / "house"
    kernel = compile_c(windows.folder / "kernel.dll", KERNEL, "-shared", cudart).read_bytes()
    # uv installs the small one, and gpu-env the large one.
    demo(house, "small", "1.0", {"small/kernel.dll": kernel})
    bulk = random.Random(0).randbytes(33_000_000)
    demo(house, "large", "1.0", {"large/kernel.dll": kernel, "large/data/bulk": bulk})
    for wheel in wheels.iterdir():
        os.link(wheel, house / wheel.name)
    project.mkdir()
    sync = ("sync", "--wheelhouse", house, "--offline", "--no-smoke", "--json")
    for names in (["large"], ["large", "small"]):
        (project / "requirements.txt").write_text("\r\n".join(names), encoding="utf-16")
        assert sorted(windows(*sync, cwd=project).json["resolved"]) == names
    for name in ("small", "large"):
        started = windows.run(project / f".venv/Scripts/{name}.exe")
        assert started.out.strip() == on_windows(project / ".venv")
    assert windows("doctor", "--json", project).findings("libraries")[0]["status"] == "pass"

    (project / "requirements.txt").write_text("small")
    hold = "import sys; file = open(sys.prefix + '/log', 'w'); print(flush=True); input()"
    with windows.waiting(project / ".venv/Scripts/python.exe", "-c", hold):
        assert "it is as it was" in windows(*sync, cwd=project, code=1).err
    windows.run(project / ".venv/Scripts/large.exe")
    assert list(windows(*sync, cwd=project).json["resolved"]) == ["small"]
    assert sorted(os.listdir(project)) == [
        ".venv",
        "pylock.gpu-packages.toml",
        "pylock.gpu.toml",
        "requirements.txt",
    ]


def test_paths_may_have_backslashes_and_the_lock_has_none(windows):
    project = windows.folder / "my project"
    demo(project / "libs", "small", "1.0", {})
    (project / "requirements.txt").write_text("-r .\\libs\\base.txt")
    (project / "libs/base.txt").write_text(f".\\libs\\{next(project.glob('libs/*.whl')).name}")
    sync = ("sync", "--offline", "--no-smoke")
    assert f"& '{on_windows(project)}" in windows(*sync, cwd=project).out
    assert 'path = "libs/small-' in (project / "pylock.gpu-packages.toml").read_text()


def test_doctor_knows_pypis_torch_for_the_cpu(windows):
    site = windows.venv(windows.folder / "venv").parent.parent / "Lib/site-packages"
    files = {
        "torch/version.py": "__version__ = '2.6.0+cpu'\ncuda: Optional[str] = None\n",
        "torch-2.6.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: torch\nVersion: 2.6.0\n",
        "torch-2.6.0.dist-info/RECORD": "torch/version.py,,\n",
    }
    for path, text in files.items():
        (site / path).parent.mkdir(exist_ok=True)
        (site / path).write_text(text)
    env = {"GPU_ENV_OFFLINE": 1, "GPU_ENV_TORCH_INDEX": "http://127.0.0.1:9/whl"}
    [finding] = windows("doctor", "--json", "venv", env=env, code=None).findings("build-cpu-only")
    [install] = [step["run"] for step in finding["steps"] if "install" in step.get("run", [])]
    assert on_windows(windows.folder / "venv/Scripts/python.exe") in install
    assert install[-3:] == ["torch==2.6.0", "--index-url", "http://127.0.0.1:9/whl/cu124"]
