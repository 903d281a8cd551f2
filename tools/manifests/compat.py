"""What a forward-compatibility driver says of itself, in its ELF note."""

import io
import json

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection

from gpu_env.compat import COMPAT
from gpu_env.model.plan import Wheel
from gpu_env.vendors.nvidia.drivers import cuda_for_driver

_NOTE = ".note.cuda.fwd_compatibility"


def is_driver(package: Wheel, member: str) -> bool:
    return package.component == COMPAT and member.endswith(f"/libcuda.so.{package.version}")


def served_branches(package: Wheel, library: bytes) -> tuple[str, ...]:
    section = ELFFile(io.BytesIO(library)).get_section_by_name(_NOTE)
    if not isinstance(section, NoteSection):
        raise ValueError(f"the libcuda of {package.filename} has no {_NOTE}")
    said = json.loads(next(section.iter_notes())["n_desc"].rstrip(b"\0"))
    if (said["format"], said["CUDA version"]) != (1, cuda_for_driver(package.version)):
        raise ValueError(f"{package.filename} has a new note, or drivers.toml is wrong: {said}")
    return tuple(map(str, said["driver"]))
