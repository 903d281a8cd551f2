"""Bring the table of symbols up to the manifests: `python -m tools.symbols`."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import click

from gpu_env.catalog.kinds import SHIPPED
from gpu_env.catalog.manifest_file import read_manifest
from gpu_env.model.errors import GpuEnvError
from gpu_env.system import files
from gpu_env.vendors.nvidia.symbols import TABLE, History, parse_history, split_table
from tools.manifests.index import Index
from tools.symbols.exports import read_exports
from tools.symbols.table import pinned_libraries, table_text, unread, update

_CONNECTIONS = 8
_UNREAD = History({}, {})


@click.command()
@click.option("--index-url", default="https://pypi.org/simple", help="It must serve JSON.")
@click.option("--folder", type=click.Path(exists=True, path_type=Path), default=SHIPPED)
@click.option("--table", type=click.Path(dir_okay=False, path_type=Path), default=TABLE)
def main(index_url: str, folder: Path, table: Path) -> None:
    """Read the libraries that the manifests pin and the table lacks. A stopped run goes on."""
    index = Index(index_url)
    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        pinned = pinned_libraries(map(read_manifest, folder.glob("*.toml")))
        sections = split_table(table.read_text(encoding="utf-8")) if table.exists() else {}
        histories = {library: parse_history(text) for library, text in sections.items()}

        def updated(library: str) -> History:
            return update(
                histories.get(library, _UNREAD),
                pinned[library],
                lambda wheel: read_exports(index.pinned(wheel), library),
            )

        stale = [name for name in pinned if unread(histories.get(name, _UNREAD), pinned[name])]
        jobs = {pool.submit(updated, library): library for library in sorted(stale)}
        for job in as_completed(jobs):
            histories[jobs[job]] = history = job.result()
            files.write_text(table, table_text(histories))
            click.echo(f"{jobs[job]}: {len(history.changes)} symbols vary")
    except (ValueError, GpuEnvError) as error:
        raise click.ClickException(str(error)) from error
    finally:
        pool.shutdown(cancel_futures=True)
    click.echo(f"{table.name}: {'written' if stale else 'unchanged'}")


if __name__ == "__main__":
    main()
