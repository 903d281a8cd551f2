"""The CSV of `nvidia-smi --query-gpu`: any columns, with or without the header."""

import csv
import re
from collections.abc import Iterator, Sequence

from gpu_env.model.host import Gpu
from gpu_env.pure.descriptions_values import DRIVER, RELEASE, Description, Unreadable
from gpu_env.pure.gpu_names import arch_of, has_brand

_COLUMNS = {"name": "name", "gpu_name": "name", "driver_version": "driver", "compute_cap": "arch"}
_NO_VALUE = re.compile(r"|N/A|ERR!|\[.*\]", re.IGNORECASE)
_WITH_HEADER = "save `nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv`"

Row = dict[str, str]


def read_csv(lines: Sequence[str]) -> Iterator[Description]:
    """One description for each driver: rows with two drivers come from two machines."""
    machines: dict[str | None, list[Gpu]] = {}
    for row in _rows(lines):
        gpus = machines.setdefault(row.get("driver"), [])
        if "name" in row or "arch" in row:
            name = row.get("name", "GPU")
            gpus.append(Gpu(name, row.get("arch") or arch_of(name)))
    for driver, gpus in machines.items():
        yield Description(driver=driver, gpus=tuple(gpus))


def is_csv(line: str) -> bool:
    cells = _cells(line)
    return bool(_header(cells) or _by_shape(cells))


def _rows(lines: Sequence[str]) -> Iterator[Row]:
    header: list[str] = []
    for line in lines:
        cells = _cells(line)
        if columns := _header(cells):
            header = columns
        elif row := _by_header(cells, header) or _by_shape(cells):
            yield row


def _cells(line: str) -> list[str]:
    delimiter = next((mark for mark in "\t;" if mark in line.strip()), ",")
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [" ".join(cell.split()) for cell in cells]


def _header(cells: list[str]) -> list[str]:
    # The command that made the file, pasted above it, lists the same words.
    if any("--" in cell for cell in cells):
        return []
    columns = [_COLUMNS.get(re.sub("[ -]", "_", cell.lower()), "") for cell in cells]
    return columns if any(columns) else []


def _by_header(cells: list[str], header: list[str]) -> Row:
    if len(cells) != len(header):
        return {}
    row = {k: v for k, v in zip(header, cells, strict=True) if k and not _NO_VALUE.fullmatch(v)}
    if len(cells) == 1 and not _by_shape(cells):
        return {}
    if "arch" in row:
        # A spreadsheet saves 9.0 as 9, or as 9,0.
        row["arch"] = re.sub(r"^([0-9]+)$", r"\1.0", row["arch"].replace(",", "."))
    for key, shape, what in (("driver", DRIVER, "driver version"), ("arch", RELEASE, "capability")):
        if key in row and not shape.fullmatch(row[key]):
            cause = f"{row[key][:40]!r} is not a {what}, in the row {', '.join(cells)[:80]!r}"
            raise Unreadable(cause, _WITH_HEADER)
    return row


def _by_shape(cells: list[str]) -> Row:
    """Tell the columns by their looks. A line with neither a driver nor a name is no row."""
    # Without units, a power limit such as 400.00 has the shape of a driver.
    drivers = [cell for cell in cells if DRIVER.fullmatch(cell) and not cell.endswith(".00")]
    archs = [cell for cell in cells if RELEASE.fullmatch(cell)]
    names = [cell for cell in cells if _is_name(cell, alone=not drivers and not archs)]
    if not drivers and not names:
        return {}
    drivers = [driver for driver in drivers if driver.count(".") == 2] or drivers
    found = {"driver": drivers, "arch": archs, "name": names}
    for values in found.values():
        if len(set(values)) > 1:
            cause = f"without a header, {values[0]!r} and {values[1]!r} cannot be told apart"
            raise Unreadable(cause, _WITH_HEADER)
    return {key: values[0] for key, values in found.items() if values}


def _is_name(cell: str, *, alone: bool) -> bool:
    """With no version beside it, prose that mentions a GPU must not pass for one."""
    if len(cell) > 60 or not re.fullmatch(r"[\w ().-]+", cell):
        return False
    if alone:
        return has_brand(cell) and arch_of(cell) is not None
    return has_brand(cell) or (" " not in cell and cell.isupper() and arch_of(cell) is not None)
