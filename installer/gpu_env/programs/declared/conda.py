"""environment.yml, and the Python and the CUDA that conda's specs ask for."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_env.model.errors import InputError
from gpu_env.model.project import CondaNeeds
from gpu_env.programs.declared import entries
from gpu_env.programs.declared.conda_specs import Spec, spec_of
from gpu_env.programs.declared.draft import Draft
from gpu_env.programs.declared.entries import Entry
from gpu_env.programs.declared.releases import cuda_in
from gpu_env.programs.declared.requirements_file import RequirementsReader
from gpu_env.system.files import read_text

if TYPE_CHECKING:
    from yaml import Node

_MAX_BYTES = 1_000_000
_TOOLKITS = (
    "pytorch-cuda",
    "cudatoolkit",
    "cuda-version",
    "cuda-toolkit",
    "cuda",
    "cuda-runtime",
    "cuda-cudart",
    "cudatoolkit-dev",
    "cuda-nvcc",
)
"""The packages that are numbered as CUDA is, the most telling first."""
_RELEASES = [f"{major}.{minor}" for major in range(7, 20) for minor in range(10)]
_ON_LINUX = ("sel(linux)", "sel(unix)")


def add_specs(
    specs: Sequence[Spec],
    channels: Iterable[str],
    file: Path,
    draft: Draft,
    system_cuda: str | None = None,
) -> None:
    for spec in specs:
        if spec.name == "python" and spec.versions is None:
            draft.notes.append(
                f"the Python {entries.quoted(spec.text)} of {file} is not understood"
            )
        elif spec.name == "python" and spec.versions:
            draft.python &= spec.versions
    earlier = draft.conda or CondaNeeds(file)
    draft.conda = CondaNeeds(
        earlier.file,
        (*earlier.specs, *(spec.text for spec in specs)),
        earlier.system_cuda or system_cuda,
        earlier.cuda or cuda_of(specs, channels),
    )


def cuda_of(specs: Sequence[Spec], channels: Iterable[str] = ()) -> str | None:
    by_name = {spec.name: spec for spec in specs}
    signs = [_release(by_name[name]) for name in _TOOLKITS if name in by_name]
    signs += [cuda_in(spec.build) for spec in specs]
    labels = [*channels, *(spec.channel for spec in specs)]
    signs += [cuda_in(label) for label in labels if "label/" in label]
    found = [sign for sign in signs if sign]
    exact = (sign for sign in found if sign.startswith(f"{found[0]}."))
    return next(exact, found[0]) if found else None


def _release(spec: Spec) -> str | None:
    """The release that it allows, else the one major."""
    allowed = [cuda for cuda in _RELEASES if spec.allows_release(cuda)]
    if len(allowed) == 1:
        return allowed[0]
    majors = {cuda.partition(".")[0] for cuda in allowed}
    return majors.pop() if len(majors) == 1 else None


def read_environment(path: Path, draft: Draft) -> list[Entry]:
    """Returns what its `pip:` list asks for."""
    top = _mapping(_compose(path))
    if "dependencies" not in top:
        raise InputError(
            f"cannot read {path}",
            cause="this form is not read: it has no `dependencies`, as conda's environment.yml has",
            hint="name the project's environment.yml, requirements.txt or pyproject.toml",
        )
    specs, reader = [], RequirementsReader(draft, path.parent)
    for node in _items(top["dependencies"], path):
        nested = _mapping(node)
        if "pip" in nested:
            lines = [(_line(item), _text(item, path)) for item in _items(nested["pip"], path)]
            reader.read_lines(path, lines)
        elif nested and all(key.startswith("sel(") for key in nested):
            specs += [_spec(nested[key], path) for key in _ON_LINUX if key in nested]
        else:
            specs.append(_spec(node, path))
    channels = _items(top["channels"], path) if "channels" in top else []
    add_specs(specs, [_text(node, path) for node in channels], path, draft)
    return reader.entries


def _compose(path: Path) -> "Node | None":
    """Nodes know their lines, and leave aliases unexpanded."""
    import yaml

    text = read_text(path, what="conda environment file", limit=_MAX_BYTES)
    try:
        node: Node | None = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"cannot read {path}" + (f", line {mark.line + 1}" if mark else ""),
            cause="it is not valid YAML",
            hint="check that line; YAML takes only plain spaces for indentation and after a colon",
        ) from None
    return node


def _mapping(node: "Node | None") -> dict[str, "Node"]:
    if node is None or not node.tag.endswith(":map"):
        return {}
    return {key.value: value for key, value in node.value if isinstance(key.value, str)}


def _items(node: "Node", path: Path) -> list["Node"]:
    if node.value and not node.tag.endswith(":seq"):
        raise _wrong(node, path, "a list is expected")
    return list(node.value)


def _text(node: "Node", path: Path) -> str:
    if not isinstance(node.value, str):
        raise _wrong(node, path, "a text is expected")
    return node.value


def _spec(node: "Node", path: Path) -> Spec:
    text = _text(node, path)
    try:
        return spec_of(text)
    except ValueError:
        raise _wrong(node, path, f"{entries.quoted(text)} is not a package for conda") from None


def _line(node: "Node") -> int:
    return int(node.start_mark.line) + 1


def _wrong(node: "Node", path: Path, cause: str) -> InputError:
    hint = "write one package on each line, such as `- python=3.11`, and pip's under `- pip:`"
    return InputError(f"cannot read {path}, line {_line(node)}", cause=cause, hint=hint)
