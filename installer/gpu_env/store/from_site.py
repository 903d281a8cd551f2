"""Taking entries from a site's store, which is only ever read, and never believed."""

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpu_env.model.errors import FetchError
from gpu_env.model.plan import Wheel, count_packages
from gpu_env.model.reporter import Reporter
from gpu_env.model.table import NewerFormat
from gpu_env.store import space
from gpu_env.store.entries import ORIGINAL, Contents, Entry, Store
from gpu_env.store.integrity import find_faults, needs_chmod
from gpu_env.store.members import folders_of
from gpu_env.store.pins import listing_digest
from gpu_env.system.disk import copy_with_times, link_or_copy
from gpu_env.system.files import make_folders


class _Unusable(Exception):
    pass


@dataclass(frozen=True)
class Offer:
    site: Store
    entry: Entry
    original: Path | None
    """The archive to unpack, where no digest tells whether the site's files came from it."""


def find_offers(
    wheels: Sequence[Wheel], sites: Sequence[Store], reporter: Reporter
) -> dict[Wheel, list[Offer]]:
    offers: dict[Wheel, list[Offer]] = {}
    for site in sites:
        for wheel in wheels:
            with suppress(NewerFormat):
                if not (entry := site.listed(wheel)):
                    continue
                has_digest = wheel.is_wheel or listing_digest(wheel)
                original = None if has_digest else entry.folder.with_name(ORIGINAL)
                if entry.source not in (None, wheel.sha256):
                    why = "its files came from another package than the pinned one"
                elif site.contradicts(wheel):
                    why = "it lists other files than the pinned package has"
                elif original and not os.path.isfile(original):
                    why = "the site lacks the package itself, which alone can vouch for its files"
                else:
                    offers.setdefault(wheel, []).append(Offer(site, entry, original))
                    continue
                reporter.warn(f"{wheel.name} in {site.root} is passed over: {why}")
    return offers


def room_for(wheel: Wheel, offer: Offer, store: Store) -> int:
    if offer.original:
        return space.room_for(wheel)
    return space.room_to_share(offer.entry, store.root)


def borrow(
    store: Store, offers: Mapping[Wheel, Sequence[Offer]], reporter: Reporter
) -> dict[str, Entry]:
    """The files become the borrower's own, so no `gc` at the site can take them away.

    They are hard links where Linux allows, else reflinks, else copies.
    """
    entries: dict[str, Entry] = {}
    taken: dict[Path, list[Wheel]] = {}
    for wheel, offered in offers.items():
        for offer in offered:
            try:
                entries[wheel.payload] = store.add(wheel, partial(_take, wheel, offer))
            except _Unusable as why:
                reporter.warn(f"{wheel.name} in {offer.site.root} is passed over: {why}")
            else:
                taken.setdefault(offer.site.root, []).append(wheel)
                break
    for root, wheels in taken.items():
        reporter.note(f"took {count_packages(wheels)} from the site's store, {root}")
    return entries


def _take(wheel: Wheel, offer: Offer, folder: Path) -> Contents:
    return _unpack(wheel, offer.original, folder) if offer.original else _share(offer.entry, folder)


def _unpack(archive: Wheel, original: Path, folder: Path) -> Contents:
    from gpu_env.fetch.spool import Spool
    from gpu_env.store.unpack import unpack

    if not os.access(original, os.R_OK):
        raise _Unusable(f"{original} is gone or closed")
    try:
        with Spool.whole(archive, original, threading.Event()) as spool:
            return unpack(spool, folder)
    except FetchError as error:
        raise _Unusable(error.cause) from error


def _share(entry: Entry, folder: Path) -> Contents:
    for parent in sorted(folders_of(entry.files)):
        make_folders(folder / parent)
    for path, file in entry.files.items():
        source = f"{entry.folder}/{path}"
        if not (os.path.isfile(source) and os.access(source, os.R_OK)):
            raise _Unusable(f"{path} is gone or closed")
        status = os.stat(source)
        if status.st_size != file.size:
            raise _Unusable(f"{path} does not match its digest")
        # A new mode for a link would be the site's new mode too.
        bring = copy_with_times if needs_chmod(status, file) else link_or_copy
        bring(source, f"{folder}/{path}")
    faults = find_faults(folder, entry.files, deep=True)
    if changed := next((path for path, fault in faults.items() if fault != "mode"), None):
        raise _Unusable(f"{changed} does not match its digest")
    return Contents(entry.files, entry.links)
