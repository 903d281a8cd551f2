"""Turning a pinned file into the contents of a store entry, while its bytes arrive."""

from pathlib import Path
from typing import Protocol

from gpu_env.fetch.spool import Spool
from gpu_env.model.errors import FetchError
from gpu_env.model.plan import Wheel
from gpu_env.store.archive import BadArchive
from gpu_env.store.entries import ORIGINAL, Contents
from gpu_env.store.pins import listing_digest
from gpu_env.store.wheels import read_wheel
from gpu_env.system.native import filing
from gpu_env.system.threads import Pool


class Unsound(FetchError):
    """The bytes are the pinned ones, so no later try can make anything of them."""


class Reader(Protocol):
    def __call__(self, spool: Spool, folder: Path) -> Contents:
        """Write the files to keep under `folder`, trusting none of the bytes. Raises BadArchive."""


def unpack(spool: Spool, folder: Path) -> Contents:
    """Returns only after the SHA256 matched."""
    with Pool(1) as hasher:
        try:
            hashed = hasher.submit(spool.verify)
            contents = _reader(spool.wheel)(spool, folder)
            hashed.result()
            if not spool.wheel.is_wheel:
                _vouch_for(contents, spool, folder)
            return contents
        except BadArchive as error:
            spool.expect_none()  # The hasher must still reach the end.
            hashed.result()  # Wrong bytes are the likelier cause, and the more useful message.
            spool.fail(error)
            raise Unsound(
                f"refusing to unpack {spool.wheel.filename}",
                cause=str(error),
                hint="the manifest pins a file that is not safe or not sound; tell its author",
            ) from error
        except BaseException as error:
            spool.fail(error)
            raise


def _vouch_for(contents: Contents, spool: Spool, folder: Path) -> None:
    """Leave whoever takes the entry from this store a way to check it against the pin."""
    pinned = listing_digest(spool.wheel)
    if not pinned:
        with folder.with_name(ORIGINAL).open("xb") as original:
            original.writelines(spool.chunks(0, spool.wheel.size))
        filing.set_mode(folder.with_name(ORIGINAL), 0o444)
    elif (digest := contents.digest()) != pinned:
        raise BadArchive(f"the digest of its listing is {digest}, and the manifest pins {pinned}")


def _reader(wheel: Wheel) -> Reader:
    if wheel.is_wheel:
        return read_wheel
    from gpu_env.store.tars import read_tars  # Wheels need none of its decompressors.

    return read_tars
