"""Small conda packages and NVIDIA-style archives, and manifests that pin them."""

import bz2
import hashlib
import io
import lzma
import tarfile
import zipfile

import tomli_w

from gpu_env.store.tars import zstd


def entry(name, kind, target=""):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    return member, b""


def symlink(name, target):
    return entry(name, tarfile.SYMTYPE, target)


def hard_link(name, target):
    return entry(name, tarfile.LNKTYPE, target)


def file(name, data=b"data"):
    member = tarfile.TarInfo(name)
    member.size = len(data)
    return member, data


def tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for member, data in members:
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def build_archive(folder, filename, members, compress=zstd.compress):
    """The file's name chooses its format."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / filename
    info = [file("info/index.json", b"{}"), file("info/licenses/LICENSE", filename.encode())]
    if filename.endswith(".tar.xz"):
        path.write_bytes(lzma.compress(tar(members), preset=0))
    elif filename.endswith(".tar.bz2"):
        path.write_bytes(bz2.compress(tar([*info, *members])))
    else:
        with zipfile.ZipFile(path, "w") as package:
            for part, content in (("pkg", members), ("info", info)):
                package.writestr(f"{part}-{path.stem}.tar.zst", compress(tar(content)))
    return path


def pin(path, **more):
    data = path.read_bytes()
    row = {"filename": path.name, "sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
    channel = {} if path.name.endswith(".xz") else {"channel": "conda-forge/linux-64"}
    return {**row, **channel, **more}


def write_manifest(path, components, wheels=()):
    """The kind `site`. `components` gives the pins of each; `wheels` are rows of wheels."""
    rows = [
        {"component": name, "platforms": ["linux-x86_64", "linux-aarch64"], "archives": pins}
        for name, pins in components.items()
    ]
    document = {"format": 2, "kind": "site", "cuda": "12.4", "wheels": [*wheels, *rows]}
    path.write_text(tomli_w.dumps(document))
    return path
