"""What the build of a folder of sources will ask for. Its files are read, and never run."""

import ast
import configparser
import os
import re
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from gpu_env.model.errors import InputError
from gpu_env.model.table import Table
from gpu_env.programs.python import head
from gpu_env.system.documents import MAX_TOML_BYTES, parse_toml
from gpu_env.system.files import read_text
from gpu_env.system.venvs import is_venv

_USUAL_REQUIRES = ("setuptools", "wheel")
_MOST_ENTRIES, _MOST_FILES = 50_000, 200
_SKIPPED = ("__pycache__", "node_modules", "site-packages", "dist")
_NATIVE = re.compile(r"CMakeLists\.txt|.*\.cmake|meson\.build|Makefile|build\.rs")
_STARTS_NATIVE = re.compile(r"(?i)cmake|skbuild|scikit.build|meson|maturin|rust|['\"]make\b")
_HELPER_NAME = re.compile(r"build|setup|install")
_HELPER_CODE = re.compile(r"setuptools|distutils|CUDAExtension")
_COMMENT = re.compile(r"(?m)(?:^|(?<=\s))#.*")
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from|import)[ \t]+([\w.]+)(?:[ \t]+import[ \t]+(\w+))?")
_COMPILES = re.compile(
    r"CUDAExtension|CUDA_HOME|CUDA_PATH|CUDAToolkit|CUDA_ARCHITECTURES|(?<![-_])\bnvcc\b"
    r"|(?i:\b(?:enable_language|find_package|project|add_languages|dependency)"
    r"\s{0,9}\([^()]{0,200}(?<![\w-])cuda(?![\w-]))"
)
_FINDS_TORCH = re.compile(r"(?i)find_package\s{0,9}\(\s{0,99}Torch\b")
_TORCH = re.compile(r"(?i)\s*torch(?![\w.-])")


@dataclass(frozen=True)
class SourceTree:
    compiles_cuda: bool
    builds_with_torch: bool
    """Whether its build imports PyTorch, or requires it."""
    build_requires: tuple[str, ...]


def read_source_tree(folder: str) -> SourceTree:
    """Raises InputError for a damaged pyproject.toml."""
    pyproject = _pyproject(folder)
    system = pyproject.table("build-system")
    requires = system.texts("requires") if system.has("requires") else _USUAL_REQUIRES
    requires = tuple(dict.fromkeys([*requires, *_setup_requires(folder)]))

    poetry = pyproject.table("tool").table("poetry").data.get("build")
    script = poetry.get("script") if isinstance(poetry, dict) else poetry
    starts = ["setup.py", "hatch_build.py", "pdm_build.py", *([str(script)] if script else [])]
    scripts = "\n".join(_code(os.path.join(folder, name)) for name in starts)
    modules = _imported(folder, scripts)
    # A package that is imported only for its version may need PyTorch, but it builds nothing.
    imported = _IMPORT.findall("\n".join([scripts, *modules.values()]))
    for name, code in modules.items():
        if _HELPER_NAME.search(name) or _HELPER_CODE.search(code):
            scripts += f"\n{code}"
    native = ""
    if _STARTS_NATIVE.search(" ".join([scripts, *requires])):
        paths = (entry.path for entry in _walk(folder) if _NATIVE.fullmatch(entry.name))
        native = "\n".join(map(_code, islice(paths, _MOST_FILES)))

    needed = [*requires, *(module.partition(".")[0] for module, _ in imported)]
    with_torch = any(map(_TORCH.match, needed))
    return SourceTree(
        compiles_cuda=bool(_COMPILES.search(scripts) or _COMPILES.search(native)),
        builds_with_torch=with_torch or bool(_FINDS_TORCH.search(native)),
        build_requires=requires,
    )


def _pyproject(folder: str) -> Table:
    path = Path(folder, "pyproject.toml")
    title, hint = f"the project file {path}", "mend the file"
    is_there = os.path.isfile(path)
    text = read_text(path, what="project file", limit=MAX_TOML_BYTES) if is_there else ""
    try:
        return Table(parse_toml(text), title, hint)
    except ValueError as error:
        raise InputError(f"cannot read {title}", cause=str(error), hint=hint) from error


def _code(path: str) -> str:
    return _COMMENT.sub("", head(path))


def _imported(folder: str, script: str) -> dict[str, str]:
    """The tree's own modules that a script imports: each one's path in it, and its code."""
    names: list[str] = []
    for module, member in _IMPORT.findall(script):
        stem = module.replace(".", "/")
        names += [f"{stem}.py", f"{stem}/__init__.py", f"{stem}/{member}.py"]
    found = (name for name in dict.fromkeys(names) if os.path.isfile(f"{folder}/{name}"))
    return {name: _code(f"{folder}/{name}") for name in islice(found, _MOST_FILES)}


def _walk(folder: str) -> Iterator[os.DirEntry[str]]:
    """The shallowest files first, so that a folder of data cannot hide the build's."""
    waiting, left = deque([folder]), _MOST_ENTRIES
    while waiting and left:
        if not os.access(current := waiting.popleft(), os.R_OK | os.X_OK):
            continue
        with os.scandir(current) as entries:
            for entry in islice(entries, min(left, _MOST_ENTRIES // 10)):
                left -= 1
                if not entry.is_dir(follow_symlinks=False):
                    yield entry
                elif not _is_skipped(entry):
                    waiting.append(entry.path)


def _is_skipped(folder: os.DirEntry[str]) -> bool:
    if folder.name.startswith(".") or folder.name in _SKIPPED:
        return True
    return is_venv(folder.path) or os.path.exists(f"{folder.path}/CMakeCache.txt")


def _setup_requires(folder: str) -> list[str]:
    lines = [*_in_setup_py(head(f"{folder}/setup.py")), *_in_setup_cfg(head(f"{folder}/setup.cfg"))]
    return [line.strip() for text in lines for line in text.splitlines() if line.strip()]


def _in_setup_py(text: str) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # The venv's Python may be newer than ours.
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg == "setup_requires":
            is_list = isinstance(node.value, ast.List | ast.Tuple)
            for item in ast.iter_child_nodes(node.value) if is_list else [node.value]:
                if isinstance(item, ast.Constant) and isinstance(item.value, str):
                    yield item.value


def _in_setup_cfg(text: str) -> list[str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return []  # The build itself will say what is wrong.
    value = parser.get("options", "setup_requires", fallback="")
    return [value] if "\n" in value else value.split(";")
