"""Set up what stands in for other systems in the tests: wine, PowerShell, and qemu for Arm.

All of it goes in TEST_PLATFORMS, by default `~/.cache/gpu-env/platforms`.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from uv import find_uv_bin

PROJECT = Path(__file__).resolve().parent.parent
FOLDER = Path(os.environ.get("TEST_PLATFORMS") or Path.home() / ".cache/gpu-env/platforms")
WINE_ROOT, WINE_PREFIX = FOLDER / "debian", FOLDER / "wine"
WINDOWS_PYTHON = FOLDER / "windows-python/python.exe"
PWSH = FOLDER / "powershell/bin/pwsh"
ARM_PYTHON = FOLDER / "arm-python/bin/python-in-qemu"

# Debian 12's wine is too old for today's wheels, so Debian 13's runs in a chroot. It sees this
# machine's files under /host, which is its drive Z. The mounts are private to each call.
_IN_CHROOT = """
root=$0
mount --rbind / "$root/host"
for name in proc dev sys; do mount --rbind "/$name" "$root/$name"; done
exec chroot "$root" env -C "/host$PWD" /usr/lib/wine/wine64 "$@"
"""
WINE = ["unshare", "--mount", "sh", "-euc", _IN_CHROOT, str(WINE_ROOT)]
WINE_VARIABLES = {
    "WINEPREFIX": f"/host{WINE_PREFIX}",
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b",
    "LANG": "C.UTF-8",
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "XDG_RUNTIME_DIR": "/tmp",
}


def on_windows(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def is_ready(name: str) -> bool:
    return (FOLDER / f"{name}.ready").exists()


def _conda(prefix: Path, platform: str, *specs: str) -> None:
    shutil.rmtree(prefix, ignore_errors=True)
    command = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--platform", platform, "--channel", "conda-forge", "--override-channels", *specs]
    subprocess.run(command, env=os.environ | {"CONDA_OVERRIDE_GLIBC": "2.28"}, check=True)


def _wheels(folder: Path, platform: str, python: str, *requirements: str | Path) -> None:
    command: list[str | Path] = [find_uv_bin(), "pip", "install", "--quiet", "--target", folder]
    command += ["--python-platform", platform, "--python-version", python, *requirements]
    subprocess.run(command, check=True)


def _use_checkout(site_dir: Path, path: str) -> None:
    """Ahead of the copy that brought the dependencies."""
    (site_dir / "checkout.pth").write_text(f"import sys; sys.path.insert(0, {path!a})\n")


def _wine(*words: str) -> None:
    quiet = subprocess.DEVNULL
    subprocess.run([*WINE, *words], env=WINE_VARIABLES, stdin=quiet, stdout=quiet, check=True)


def wine() -> None:
    if not (WINE_ROOT / "host").exists():
        ask = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
        mirror = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.split()[0]
        options = ["--variant=minbase", "--include=wine,wine64", "trixie", str(WINE_ROOT), mirror]
        command = ["unshare", "--mount", "debootstrap", *options]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        shutil.rmtree(WINE_ROOT / "var/cache/apt")
        (WINE_ROOT / "host").mkdir()
    _conda(WINDOWS_PYTHON.parent, "win-64", "python=3.13")
    site_dir = WINDOWS_PYTHON.parent / "Lib/site-packages"
    _wheels(site_dir, "x86_64-pc-windows-msvc", "3.13", PROJECT)
    _use_checkout(site_dir, on_windows(PROJECT / "installer"))
    _wheels(FOLDER / "intel", "x86_64-pc-windows-msvc", "3.13", "intel-opencl-rt")

    shutil.rmtree(WINE_PREFIX, ignore_errors=True)
    for name, target in {"c:": "../drive_c", "z:": "/host"}.items():
        (WINE_PREFIX / "dosdevices").mkdir(parents=True, exist_ok=True)
        (WINE_PREFIX / "dosdevices" / name).symlink_to(target)
    (WINE_PREFIX / "drive_c").mkdir()
    _wine("wineboot", "--init")
    # OpenCL's loader ignores its variables in an elevated process, and wine's processes are.
    driver = on_windows(FOLDER / "intel/Library/bin/intelocl64.dll")
    key = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"
    _wine("reg", "add", key, "/v", driver, "/t", "REG_DWORD", "/d", "0", "/f")


def powershell() -> None:
    _conda(PWSH.parent.parent, "linux-64", "powershell")


def arm() -> None:
    root, qemu = ARM_PYTHON.parent.parent, FOLDER / "qemu-aarch64-static"
    with tempfile.TemporaryDirectory() as scratch:  # Installing it would register handlers.
        subprocess.run(["apt-get", "-qq", "download", "qemu-user-static"], cwd=scratch, check=True)
        unpack = ["dpkg-deb", "--fsys-tarfile", *map(str, Path(scratch).glob("*.deb"))]
        data = subprocess.run(unpack, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(data)) as files:
        program = files.extractfile(f"./usr/bin/{qemu.name}")
        assert program
        qemu.write_bytes(program.read())
    _conda(root, "linux-aarch64", "python=3.11", "sysroot_linux-aarch64=2.28", "libstdcxx")
    site_dir = root / "lib/python3.11/site-packages"
    _wheels(site_dir, "aarch64-manylinux_2_28", "3.11", PROJECT)
    _use_checkout(site_dir, str(PROJECT / "installer"))
    # With -0, this script is sys.executable, so that child processes are emulated too.
    ARM_PYTHON.write_text(
        f'#!/bin/sh\nexec "{qemu}" -L "{root}/aarch64-conda-linux-gnu/sysroot" '
        f'-0 "{ARM_PYTHON}" "{root}/bin/python3.11" "$@"\n'
    )
    for path in (qemu, ARM_PYTHON):
        path.chmod(0o755)


_PARTS: dict[str, Callable[[], None]] = {"wine": wine, "powershell": powershell, "arm": arm}


def main(names: Sequence[str]) -> None:
    if not names or not set(names) <= set(_PARTS):
        sys.exit(f"name some of: {', '.join(_PARTS)}")
    if not shutil.which("micromamba"):
        sys.exit("this needs micromamba, which installs each system's Python from conda-forge")
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in names:
        (FOLDER / f"{name}.ready").unlink(missing_ok=True)
        _PARTS[name]()
        (FOLDER / f"{name}.ready").touch()


if __name__ == "__main__":
    main(sys.argv[1:])
