"""What a wheel holds for the GPU, from its list of files, its metadata and its largest binaries."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from isal import igzip_lib

from gpu_env.model.release import GpuBuild, PackageFile
from gpu_env.model.versions import numbers
from gpu_env.packages.remote import RemoteFile
from gpu_env.programs import markers, metadata
from gpu_env.programs.elf import BadElf
from gpu_env.programs.fatbins import Kernels
from gpu_env.programs.formats import FORMATS, Format
from gpu_env.programs.packages.table import is_plug_in
from gpu_env.store.byte_range import ByteRangeFile
from gpu_env.vendors.nvidia import sonames

_VERSION_FILE = re.compile(r"\w+/(_?version\.py|version/__init__\.py|cpp_lib\.json)")
_OF_GPU = re.compile(r"(?i)cuda|gpu|torch|nvidia")
_VARIANT = re.compile(r"[_/]cu(?:da)?_?(1\d)\d?(?![a-z\d])")
_STATED = re.compile(r"""(?m)^cuda(?:_version)?\b[^=\n]*= *['"](\d+\.\d+)""")
_LABEL = re.compile(r"\+(?:pt\d+)?cu(\d\d)(\d)(?!\d)")
_ROCM = re.compile(r"""\+rocm|(?m:^hip\b[^=\n]*= *['"]\d)""")
_TORCH = re.compile(rb"(lib|\0)(c10|torch(_cpu|_cuda|_python)?)\.(so|dll)\0")
_SHIM, _SHIM_HEADER = r"torch_[a-z0-9_]+", re.compile(r"torch/include/torch/csrc/stable/c/shim\.h")
_MOST_BINARIES = 3
_DEEP, _SHALLOW = 4_000_000, 500_000
"""How much of a binary is read, with and without a sign of the GPU in the wheel."""
_MOST_UNPACKED = 48_000_000
_MOST_DIRECTORY = 32_000_000
_HEADER_ROOM = 1024


@dataclass
class _Binaries:
    names: set[str] = field(default_factory=set)
    extends_torch: bool = False
    kernels: Kernels | None = None
    runtime: str | None = None
    shims: set[str] = field(default_factory=set)


def look_inside(name: str, file: PackageFile, remote: RemoteFile) -> GpuBuild | None:
    """Raises one of DAMAGED_ZIP, or FetchError."""

    def read(offset: int, count: int) -> bytes:
        return remote.read(offset, min(count, _MOST_DIRECTORY))

    with zipfile.ZipFile(ByteRangeFile(read, 0, remote.size)) as wheel:
        members = wheel.infolist()

    def text(pattern: re.Pattern[str]) -> Iterator[str]:
        for member in [m for m in members if pattern.fullmatch(m.filename)][:_MOST_BINARIES]:
            yield _start(remote, member, _SHALLOW).decode(errors="replace")

    format = FORMATS[markers.system_of_wheel(file.filename)]
    libraries = [member for member in members if format.named.search(member.filename)]
    about = "".join(text(re.compile(r"[^/]+\.dist-info/METADATA"))).replace("\r\n", "\n")
    declared = metadata.read(about, markers.of_wheel(file.filename))
    said = " ".join([name, *declared.requires, *(member.filename for member in libraries)])
    is_likely = bool(declared.needs or _OF_GPU.search(said))
    stated = "\n".join([file.filename, *(text(_VERSION_FILE) if is_likely else ())])
    if _ROCM.search(stated):
        return GpuBuild("rocm")
    cuda = _stated_cuda(stated)
    if name == "torch":
        shims = tuple(sorted(set(re.findall(rf"\b({_SHIM})\(", "".join(text(_SHIM_HEADER))))))
        return GpuBuild("cuda" if cuda else "cpu", (cuda,) if cuda else (), shims=shims)

    bundled = list(filter(None, (sonames.parse(member.filename) for member in libraries)))
    own = [m for m in libraries if not (sonames.parse(m.filename) or is_plug_in(f"/{m.filename}"))]
    variants = {tag[1] for member in own if (tag := _VARIANT.search(member.filename))}
    found = _read_binaries(remote, own, format, is_likely)
    named = list(filter(None, map(sonames.parse, found.names)))
    linked = [library for library in (*named, *bundled) if len(library.cuda_majors) == 1]
    majors = {str(library.cuda_majors[0]) for library in linked}
    if len(variants) > 1:
        cudas = variants
    elif cuda or found.runtime:
        cudas = {cuda or str(found.runtime)}
    else:
        cudas = majors or {str(major) for need in declared.needs for major in need.cuda_majors}
    if not (cudas or named or found.kernels or found.extends_torch):
        return None
    cudnns = {library.major for library in named if library.component == "cudnn"} - {None}
    cubins, ptx = _stated_archs(stated)
    if found.kernels and not cubins and len(cudas) < 2:
        cubins, ptx = found.kernels.cubins, found.kernels.ptx
    built_for = re.search(r'(?:"torch": "|\dtorch)(\d+\.\d+)', stated)
    lacking = {library.component for library in named} - {own.component for own in bundled}
    return GpuBuild(
        cudas=tuple(sorted(cudas, key=numbers)),
        cudnn=cudnns.pop() if len(cudnns) == 1 else None,
        cubins=cubins,
        ptx=ptx,
        links=tuple(sorted(lacking)),
        extends_torch=found.extends_torch or bool(built_for) or "torch" in declared.requires,
        torch=f"=={built_for[1]}.*" if built_for and not declared.requires.get("torch") else "",
        shims=tuple(sorted(found.shims)) if found.extends_torch else (),
    )


def _stated_cuda(text: str) -> str | None:
    if found := _STATED.search(text):
        return found[1]
    if found := _LABEL.search(text) or re.search(r'"cuda": (\d\d)(\d\d)\b', text):
        return f"{found[1]}.{int(found[2])}"
    return None


def _stated_archs(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """xformers keeps the variables of its build."""
    found = re.search(r'"TORCH_CUDA_ARCH_LIST": ("[^"\\]*")', text)
    archs = re.findall(r"(\d+\.\d[af]?)(\+PTX)?", json.loads(found[1])) if found else []
    return tuple(arch for arch, _ in archs), tuple(arch for arch, ptx in archs if ptx)


def _read_binaries(
    remote: RemoteFile, own: list[zipfile.ZipInfo], format: Format, is_likely: bool
) -> _Binaries:
    """A binary's needs are among its first strings. Its kernels are known only if it is small."""
    found = _Binaries()
    largest = sorted(own, key=lambda member: -member.compress_size)[:_MOST_BINARIES]
    kernels: list[Kernels] = []
    is_complete = True
    for member in largest:
        data = _start(remote, member, _DEEP if is_likely else _SHALLOW)
        found.names |= format.library_names(data)
        found.extends_torch |= bool(_TORCH.search(data))
        if len(data) < member.file_size:
            is_complete = False
            continue
        with suppress(BadElf):
            reader = format.reader(io.BytesIO(data), len(data))
            kernels += filter(None, [reader.kernels()])
            imported = reader.symbols(defined=False)
            found.shims.update(name for name in imported if re.fullmatch(_SHIM, name))
            found.runtime = found.runtime or reader.static_runtime()
    if is_complete:
        found.kernels = max(kernels, key=lambda held: held.size, default=None)
    return found


def _start(remote: RemoteFile, member: zipfile.ZipInfo, most: int) -> bytes:
    """What the first `most` bytes of a member unpack to."""
    length = min(member.compress_size, most)
    data = remote.read(member.header_offset, _HEADER_ROOM + length)
    skip = 30 + int.from_bytes(data[26:28], "little") + int.from_bytes(data[28:30], "little")
    packed = data[skip : skip + length]
    if member.compress_type == zipfile.ZIP_STORED:
        return packed
    try:
        inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
        return inflater.decompress(packed, _MOST_UNPACKED)
    except igzip_lib.IsalError as error:  # type: ignore[misc]  # Its stub calls it an instance.
        raise zipfile.BadZipFile(f"{member.filename} does not inflate") from error
