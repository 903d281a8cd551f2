"""A site's own kind made of small wheels, and ways to look at what it installs."""

import hashlib
import os
import signal
import stat
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli import PROGRAM
from tests.support.environments import gpu_env, small_wheels
from tests.support.wheels import build_wheel, noise

LIBRARIES = {
    "runtime": "libcudart.so.11.0",
    "cublas": "libcublas.so.11",
    "curand": "libcurand.so.10",
}


@dataclass(frozen=True)
class Site:
    wheels: Path
    manifest: Path

    @property
    def choose(self):
        return ["--manifest", self.manifest, "--kind", "site"]

    @property
    def install(self):
        return ["install", *self.choose, "--no-smoke", "--json"]

    @property
    def local(self):
        return ["--wheelhouse", self.wheels, "--offline"]

    @property
    def size(self):
        return sum(wheel.stat().st_size for wheel in self.wheels.iterdir())

    def wheel(self, word):
        return next(self.wheels.glob(f"*{word}*"))


def make_site(folder, *, bulk=0):
    """Three wheels with a library each, and one more with `bulk` bytes in four files."""
    wheels = small_wheels(folder, LIBRARIES)
    if bulk:
        files = {f"nvidia/bulk/lib/data{n}.bin": noise(bulk // 4, n) for n in range(4)}
        build_wheel(wheels, "bulk", "1.0", files)
    return site_of(wheels)


def site_of(wheels):
    manifest = wheels.parent / "site.toml"
    gpu_env("manifest", "--kind", "site", "--cuda", "11.8", "-o", manifest, wheels)
    return Site(wheels, manifest)


def snapshot(folder):
    """Every path with its mode, and its link target or hash. The record is left out."""
    found = {}
    for path in Path(folder).resolve().rglob("*"):
        if path.is_symlink():
            content = os.readlink(path)
        else:
            content = path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
        name = str(path.relative_to(Path(folder).resolve()))
        found[name] = (stat.filemode(path.lstat().st_mode), content)
    found.pop("gpu-env.json", None)
    return found


def files_under(folder):
    """The files and links, apart from the empty lock files that stay."""
    paths = (path for path in Path(folder).rglob("*") if path.is_symlink() or path.is_file())
    return sorted(path for path in paths if path.name != "lock")


def flip_byte(path):
    """Damage as a disk does it: in place, and with the time unchanged."""
    status = path.stat()
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.seek(status.st_size // 2)
        byte = file.read(1)
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte[0] ^ 1]))
    path.chmod(stat.S_IMODE(status.st_mode))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@contextmanager
def started(*arguments, env=None):
    process = subprocess.Popen(
        [*PROGRAM, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # Where the tests run in a shell's background, Ctrl-C is ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
