"""Taking entries from a site's store, which is only ever read."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from gpu_env.model.plan import Wheel, count_packages
from gpu_env.model.reporter import Reporter
from gpu_env.model.table import NewerFormat
from gpu_env.store import space
from gpu_env.store.entries import Contents, Entry, Store
from gpu_env.store.integrity import find_faults, needs_chmod
from gpu_env.store.members import folders_of, path_fault
from gpu_env.system.disk import copy_with_times, link_or_copy
from gpu_env.system.files import make_folders


class _Unusable(Exception):
    pass


def borrow(
    store: Store, wheels: Sequence[Wheel], others: Sequence[Store], reporter: Reporter
) -> dict[str, Entry]:
    """The files become the borrower's own, so no `gc` at the site can take them away.

    They are hard links where Linux allows, else reflinks, else copies.
    """
    entries: dict[str, Entry] = {}
    for other in others:
        taken = []
        for wheel in (wheel for wheel in wheels if wheel.payload not in entries):
            try:
                with suppress(NewerFormat):
                    if entry := other.get(wheel):
                        entries[wheel.payload] = store.add(wheel, partial(_take, entry))
                        taken.append(wheel)
            except _Unusable as why:
                reporter.warn(f"{wheel.name} in {other.root} is passed over: {why}")
            except OSError:
                space.require(store.root, wheel.room)
                raise
        if taken:
            reporter.note(f"took {count_packages(taken)} from the site's store, {other.root}")
    return entries


def _take(entry: Entry, folder: Path) -> Contents:
    if any(map(path_fault, (*entry.files, *entry.links))):
        raise _Unusable("it lists a path that leaves it")
    for parent in sorted(folders_of(entry.files)):
        make_folders(folder / parent)
    for path, file in entry.files.items():
        source = f"{entry.folder}/{path}"
        try:
            # A new mode for a link would be the site's new mode too.
            bring = copy_with_times if needs_chmod(os.stat(source), file) else link_or_copy
            bring(source, f"{folder}/{path}")
        except OSError:
            if os.access(source, os.R_OK):
                raise
            raise _Unusable(f"{path} is gone or closed") from None
    faults = find_faults(folder, entry.files, deep=True)
    if changed := next((path for path, fault in faults.items() if fault != "mode"), None):
        raise _Unusable(f"{changed} does not match its digest")
    return Contents(entry.files, entry.links)
