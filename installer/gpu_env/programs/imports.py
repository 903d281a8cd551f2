"""The symbols that a program imports, and that only some releases of NVIDIA's libraries have."""

from collections.abc import Collection, Iterable

from gpu_env.model.binary import Symbol
from gpu_env.model.program import Load
from gpu_env.programs.files import Files
from gpu_env.vendors.nvidia import sonames, symbols


def varying_imports(files: Files, loads: Iterable[Load], brought: Collection[str]) -> set[Symbol]:
    """`brought` are the program's own copies of NVIDIA's libraries, whose imports count too.

    A file may take a symbol from a library that only another file of its process names.
    """
    pairs: set[tuple[str, str, str]] = set()
    for load in loads:
        links = [(link, library) for link in load.links if (library := sonames.parse(link.name))]
        importers = {load.root, *(link.requester for link, _ in links)}
        names = {(link.name, library.plain) for link, library in links}
        for importer in importers:
            if importer in brought or not sonames.parse(importer):
                pairs.update((importer, *name) for name in names)
    found: set[Symbol] = set()
    for importer, name, plain in pairs:
        if varying := symbols.varying(plain):
            versions = files.versions(importer)
            imported = files.symbols(importer, False).union(
                versions.needed.get(name, ()) if versions else ()
            )
            found.update(Symbol(plain, symbol, importer) for symbol in imported & varying)
    return found
