"""The text of `startup/`, for the prefixes and the modules that must work without gpu-env."""

from pathlib import Path

from gpu_env.model.systems import LINUX, WINDOWS
from gpu_env.prefix.variables import SPARE_STARTUP

ASK_VENV = "ask-venv.sh"
MODULES = {LINUX: ("binaries", "links", "own", "libraries", "start"), WINDOWS: ("dlls",)}
"""Each comes after those that it needs."""
_NO_CACHE = "This is a file, so that Python adds no byte code to the folder.\n"


def startup_files(folder: str, system: str = LINUX) -> dict[str, str]:
    source = Path(SPARE_STARTUP)
    names = (f"_gpu_env/{name}.py" for name in MODULES[system])  # Python needs no __init__.py.
    paths = ["sitecustomize.py", *([ASK_VENV] if system == LINUX else []), *sorted(names)]
    texts = {path: (source / path).read_text(encoding="utf-8") for path in paths}
    texts |= dict.fromkeys(("__pycache__", "_gpu_env/__pycache__"), _NO_CACHE)
    return {f"{folder}/{path}": text for path, text in texts.items()}
