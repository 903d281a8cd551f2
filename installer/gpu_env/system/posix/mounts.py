"""Which file system holds a path, and whether other machines may use it too."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

_MOUNTS = Path("/proc/self/mountinfo")
_NFS_EXPORTS = Path("/var/lib/nfs/etab")
_LOCAL_TYPES = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "bcachefs", "f2fs", "jfs", "reiserfs"),
    *("nilfs2", "vfat", "exfat", "ntfs", "ntfs3", "fuseblk", "hfsplus", "ecryptfs"),
    *("tmpfs", "ramfs", "rootfs", "squashfs", "erofs"),
    # The root of a container, and what a virtual machine or WSL gets from its host.
    *("overlay", "aufs", "fuse.fuse-overlayfs", "fuse-overlayfs", "shiftfs", "fakeowner"),
    *("9p", "virtiofs", "fuse.grpcfuse", "vboxsf", "drvfs", "wslfs", "lxfs"),
}
"""Any other counts as a network's, since a wrong guess then costs only disk."""


@dataclass(frozen=True)
class _Mount:
    point: Path
    type: str
    device: int


def _mounts() -> list[_Mount]:
    found = []
    for fields in _rows(_MOUNTS):
        major, minor = map(int, fields[2].split(":"))
        type_name = fields[fields.index("-", 6) + 1]
        found.append(_Mount(Path(fields[4]), type_name, os.makedev(major, minor)))
    return found


def _mount_of(path: Path) -> _Mount | None:
    """None where the kernel lists none, as for the root of a chroot."""
    real = Path(os.path.realpath(path))
    device = next(filter(os.path.exists, (real, *real.parents))).stat().st_dev
    above = [mount for mount in reversed(_mounts()) if real.is_relative_to(mount.point)]
    # The device tells a mount from one that it covers. btrfs gives each subvolume its own.
    return max(above, key=lambda m: (m.device == device, len(m.point.parts)), default=None)


def point_of(path: Path) -> str | None:
    mount = _mount_of(path)
    return str(mount.point) if mount else None


def is_mounted(point: str) -> bool:
    return Path(point) in [mount.point for mount in _mounts()]


def is_on_network(path: Path) -> bool:
    """A local disk counts where this machine serves it by NFS, as a cluster's head node does."""
    mount = _mount_of(path)
    if mount and mount.type not in _LOCAL_TYPES:
        return True
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(fields[0]) for fields in _rows(_NFS_EXPORTS))


def _rows(table: Path) -> list[list[str]]:
    try:
        lines = table.read_bytes().splitlines()
    except OSError:
        return []
    return [list(map(_unescape, line.split())) for line in lines if line.strip()]


def _unescape(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda m: bytes([int(m[1], 8)]), field))
