"""Getting what a store lacks: from a site if it can, and only once the disk has room for it all."""

from collections.abc import Sequence

from gpu_env.model.plan import Wheel, count_packages
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.model.wording import size
from gpu_env.store import from_site, space
from gpu_env.store.entries import Entry, Store
from gpu_env.store.fill import fill


def obtain(
    store: Store,
    wheels: Sequence[Wheel],
    sites: Sequence[Store],
    sources: Sources,
    reporter: Reporter,
    *,
    copies: int,
) -> tuple[dict[str, Entry], int]:
    """Returns the new entries by payload digest, and the bytes downloaded.

    `copies` is the room that wiring will need afterwards, where it cannot link.
    """
    offers = from_site.find_offers(wheels, sites, reporter)
    others = [wheel for wheel in wheels if wheel not in offers]
    borrowed = sum(from_site.room_for(wheel, first, store) for wheel, (first, *_) in offers.items())
    at_once, needed = space.plan(store, others, sources, borrowed, copies)
    reporter.note(_announcement(wheels, len(offers), needed))

    entries = from_site.borrow(store, offers, reporter)
    rest = [wheel for wheel in wheels if wheel.payload not in entries]
    if not rest:
        return entries, 0
    if rest != others:
        at_once, needed = space.plan(store, rest, sources, 0, copies)
        reporter.note(_announcement(rest, 0, needed))
    fetched, downloaded = fill(store, rest, sources, reporter, at_once=at_once)
    return entries | fetched, downloaded


def _announcement(wheels: Sequence[Wheel], from_sites: int, needed: int) -> str:
    text = f"getting {count_packages(wheels)} ({size(sum(wheel.size for wheel in wheels))})"
    if from_sites:
        text += f", {'all' if from_sites == len(wheels) else from_sites} from a site"
    is_exact = all(wheel.unpacked_size for wheel in wheels)
    return f"{text}; this needs {'at most' if is_exact else 'about'} {size(needed)} of disk"
