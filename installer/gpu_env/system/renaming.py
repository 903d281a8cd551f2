"""Renaming that never replaces what someone else has put at the new name."""

import errno
import os
import stat
from pathlib import Path

from gpu_env.system.native import filing


def rename_new(source: Path, destination: Path) -> None:
    """Raises FileExistsError where the name is taken."""
    if filing.rename_if_free(source, destination):
        return
    # NFS and many FUSE file systems lack that call.
    taken = FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(destination))
    if os.path.lexists(destination):
        raise taken
    if stat.S_ISDIR(source.lstat().st_mode):
        try:
            source.rename(destination)  # A folder can replace nothing but an empty folder.
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.ENOTDIR):
                raise taken from error
            raise
        return
    try:
        os.link(source, destination, follow_symlinks=False)
    except (FileExistsError, FileNotFoundError):
        raise
    except OSError:
        os.close(os.open(destination, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0))
        try:
            source.replace(destination)
        finally:
            if is_placeholder(destination):
                destination.unlink()
    else:
        source.unlink(missing_ok=True)


def is_placeholder(path: Path) -> bool:
    """Whether it is what a killed `rename_new` leaves where there are no hard links."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return status.st_mode == stat.S_IFREG and status.st_size == 0
