"""`advise --as`: the answer as settings to commit."""

from collections.abc import Sequence

import tomli_w
from packaging.requirements import Requirement

from gpu_env.fetch import urls
from gpu_env.packages.pins import Pin


def settings_text(form: str, pins: Sequence[Pin], limits: Sequence[str]) -> str:
    """`limits` are the machine's own constraints, which also hold for packages added later."""
    indexes = {
        pin.project: urls.split_credentials(pin.index_url)[0] for pin in pins if pin.index_url
    }
    names = {url: f"pytorch-{url.rpartition('/')[2].replace('.', '')}" for url in indexes.values()}
    wanted = [Requirement(pin.requirement) for pin in pins]
    lines = [*(f"{requirement.name}{requirement.specifier}" for requirement in wanted), *limits]
    if form == "constraints":
        pages = (f"--find-links {url}/{name}/" for name, url in indexes.items())
        return "".join(f"{line}\n" for line in (*pages, *lines))
    if form == "uv":
        table: dict[str, object] = {"constraint-dependencies": lines}
        if not indexes:
            return tomli_w.dumps({"tool": {"uv": table}})
        table["sources"] = {name: {"index": names[url]} for name, url in indexes.items()}
        table["index"] = [{"name": n, "url": url, "explicit": True} for url, n in names.items()]
        note = f"# uv takes a source only for a direct dependency, so list {', '.join(indexes)}.\n"
        return note + tomli_w.dumps({"tool": {"uv": table}})
    dependencies = {}
    for requirement in wanted:
        row: dict[str, object] = {"version": str(requirement.specifier).removeprefix("==") or "*"}
        row |= {"extras": sorted(requirement.extras)} if requirement.extras else {}
        row |= {"source": names[indexes[requirement.name]]} if requirement.name in indexes else {}
        dependencies[requirement.name] = row if len(row) > 1 else row["version"]
    sources = [{"name": name, "url": url, "priority": "explicit"} for url, name in names.items()]
    table = {"dependencies": dependencies, **({"source": sources} if sources else {})}
    return tomli_w.dumps({"tool": {"poetry": table}})
