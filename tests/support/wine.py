"""gpu-env as a Windows program."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.cli import Result
from tests.support.needs import require, require_namespaces
from tools import platforms
from tools.platforms import WINDOWS_PYTHON, WINE, WINE_VARIABLES, on_windows

FOLDER = Path(__file__).parent.parent / "windows"
GPU_ENV = (WINDOWS_PYTHON, "-P", FOLDER / "strictly.py")
GCC = "x86_64-w64-mingw32-gcc"
_FOR_THE_INDEX = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


def require_platform(name):
    if not platforms.is_ready(name):
        pytest.skip(f"needs `nox -s platforms -- {name}`")


def require_wine():
    require_platform("wine")
    require_namespaces("--mount")
    require(GCC)


def _word(value):
    return on_windows(value) if isinstance(value, Path) else str(value)


def compile_c(output, source, *options):
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [GCC, "-o", output, "-xc", "-", "-xnone", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return output


def stand_in_driver(folder, version):
    source = (FOLDER / "nvcuda.c").read_text()
    return compile_c(folder / "nvcuda.dll", source, "-shared", f"-DVERSION={version}").parent


class Windows:
    """A user whose home has a space and accents in it. A `Path` is written as Windows has it."""

    def __init__(self, folder, driver):
        self.folder, self.home = folder, folder / "Zoë é" / "gpu-env"
        (folder / "bin").mkdir(parents=True)
        line = " ".join(f'"{_word(word)}"' for word in GPU_ENV)
        (folder / "bin/gpu-env.bat").write_text(f"@{line} %*\n")
        self.variables = {
            **WINE_VARIABLES,
            **{name: Path(os.environ[name]) for name in _FOR_THE_INDEX if name in os.environ},
            "WINEPATH": f"{_word(folder / 'bin')};{_word(driver)}",
            "GPU_ENV_HOME": self.home,
            "GPU_ENV_TORCH_INDEX": "none",
            "GPU_ENV_DRIVER_TIMEOUT": 120,
            "UV_CACHE_DIR": folder / "uv",
            "UV_PYTHON_DOWNLOADS": "never",
            "PYTHONIOENCODING": "utf-8",
        }

    def start(self, *words, env=None, cwd=None):
        variables = {name: _word(value) for name, value in (self.variables | (env or {})).items()}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [shutil.which(WINE[0]), *WINE[1:], *map(_word, words)]
        return subprocess.Popen(
            command, env=variables, cwd=cwd or self.folder, text=True, errors="replace", **pipes
        )

    def run(self, *words, code=0, **options):
        process = self.start(*words, **options)
        out, err = process.communicate()
        assert "has a bug" not in err, err
        assert code is None or process.returncode == code, out + err
        return Result(process.returncode, out, err)

    def __call__(self, *arguments, **options):
        return self.run(*GPU_ENV, *arguments, **options)

    def python(self, code, *arguments, **options):
        return self.run(WINDOWS_PYTHON, "-c", code, *arguments, **options)

    def venv(self, folder):
        """Returns its Python."""
        self.run(WINDOWS_PYTHON, "-m", "venv", "--without-pip", folder)
        return folder / "Scripts/python.exe"

    @contextmanager
    def waiting(self, *words, **options):
        """A program that prints a line when it is ready, and ends when its input does."""
        process = self.start(*words, **options)
        try:
            assert process.stdout.readline(), process.stderr.read()
            yield process
        finally:
            process.communicate()

    def files(self):
        return [path for path in self.home.rglob("*") if path.is_file()]
