"""Reading a file that describes one or more machines, in whichever forms it holds."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from gpu_env.host.descriptions.forms import read_forms
from gpu_env.host.descriptions.own_json import read_document
from gpu_env.host.descriptions.smi_csv import is_csv, read_csv
from gpu_env.host.descriptions.smi_text import START, read_reports
from gpu_env.host.descriptions.values import BadDescription
from gpu_env.model.errors import InputError
from gpu_env.model.host import Host
from gpu_env.model.table import Table
from gpu_env.model.wording import size
from gpu_env.vendors.nvidia.gpu_names import has_arm_cpu

_HINT = "on the GPU machine, save the output of `nvidia-smi` or `gpu-env detect --json`"
_LONGEST_LINE = 4096
_MOST_LINES = 100_000
_MOST_PASTED = 8_000_000
_MOST_MARKS = 5_000_000
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\ufeff]")
_MAIL_QUOTES = re.compile(r"^>(?:[> ]*>)? ?", re.MULTILINE)
_LABEL = re.compile(r" *([\w.-]+): (.*)")
_JSON_START = re.compile(r'^[ \t]*(?=\{\s*["}])', re.MULTILINE)
_FAILURE = re.compile(
    r"NVIDIA-SMI has failed|Failed to initialize NVML|No devices were found"
    r"|Unable to determine the device handle|nvidia-smi:.{0,20}(not found|No such file)",
    re.IGNORECASE,
)


def read_descriptions(text: str, source: str) -> list[Host]:
    """At least one host, labelled with its node's name or "". Errors call the text `source`."""
    title = f"a machine's description from {source}"
    try:
        return _read(text, title)
    except BadDescription as error:
        raise InputError(
            f"cannot read {title}", cause=str(error), hint=error.hint or _HINT
        ) from error


def _read(text: str, title: str) -> list[Host]:
    # Parsing and cleaning take many times a text's size in memory, so the limits come first.
    if sum(map(text.count, "\n,:[{")) > _MOST_MARKS:
        raise BadDescription(
            f"it is past the limit of {_MOST_MARKS:,} lines, commas, colons and brackets"
        )
    if len(text) <= _MOST_PASTED:
        text = _cleaned(text)
    found, pasted = _take_json(text, title)
    lines = _lines(pasted)
    for node, part in _by_node(lines).items():
        documents, rest = _take_json("\n".join(part), title)
        found += [replace(host, label=node) for host in (*documents, *_read_pasted(_lines(rest)))]
    failures = [" ".join(line.split())[:160] for line in lines if _FAILURE.search(line)]
    if found:
        notes = [f"not checked, as nvidia-smi failed: {line}" for line in dict.fromkeys(failures)]
        return [replace(found[0], warnings=(*found[0].warnings, *notes)), *found[1:]]
    if failures:
        raise BadDescription(f"nvidia-smi had failed there: {failures[0]}")
    if not text.strip():
        raise BadDescription("it is empty")
    raise BadDescription("it names no NVIDIA driver or GPU in a form that we know")


def _cleaned(text: str) -> str:
    return _MAIL_QUOTES.sub("", _TERMINAL_CODES.sub("", text))


def _take_json(text: str, title: str) -> tuple[list[Host], str]:
    """What our JSON documents say, and the text around them."""
    found, around, position = [], [], 0
    while start := _JSON_START.search(text, position):
        around.append(text[position : start.start()])
        try:
            document, position = json.JSONDecoder().raw_decode(text, start.end())
        except (ValueError, RecursionError) as error:
            raise BadDescription(f"its JSON is broken or cut short: {error}") from error
        found += read_document(Table(document, title, _HINT))
    return found, "".join([*around, text[position:]])


def _lines(pasted: str) -> list[str]:
    if len(pasted) > _MOST_PASTED or pasted.count("\n") > _MOST_LINES:
        raise BadDescription(
            f"it is past the limit for pasted text: {size(_MOST_PASTED)} or {_MOST_LINES:,} lines"
        )
    return [line for line in _cleaned(pasted).split("\n") if 0 < len(line) < _LONGEST_LINE]


def _by_node(lines: list[str]) -> dict[str, list[str]]:
    """Sort out lines that pdsh, clush or `srun --label` began with a node's name or number."""
    labelled = [_LABEL.match(line) for line in lines]
    nodes = {found[1] for found in labelled if found and _begins_description(found[2])}
    parts: dict[str, list[str]] = {}
    for line, found in zip(lines, labelled, strict=True):
        node, rest = (found[1], found[2]) if found and found[1] in nodes else ("", line)
        parts.setdefault(node, []).append(rest)
    return parts


def _begins_description(line: str) -> bool:
    return line == "{" or bool(START.search(line)) or is_csv(line)


def _read_pasted(lines: list[str]) -> Iterator[Host]:
    tidy = [" ".join(line.split()) for line in lines]
    found = list(read_forms(tidy))
    # People paste nvidia-smi's table beside a form, and it knows more of the driver.
    if not found or any(map(START.search, tidy)):
        own = [line for line in tidy if not (found and line.lower().startswith("nvidia driver"))]
        found = _beside([*read_reports(own), *read_csv(lines)], found)
    for described in _joined(found):
        if any(map(has_arm_cpu, described.gpus)):
            described = replace(described, platform=described.platform or "linux-aarch64")
        yield described


def _beside(reports: list[Host], forms: list[Host]) -> list[Host]:
    if len(reports) == len(forms) == 1 and forms[0].driver in (None, reports[0].driver):
        [report], [form] = reports, forms
        platform, gpus = report.platform or form.platform, form.gpus or report.gpus
        return [replace(report, platform=platform, glibc=form.glibc, gpus=gpus)]
    return [*reports, *forms]


def _joined(found: list[Host]) -> list[Host]:
    """Join a report that gives only the driver with one that gives the GPUs, as of one machine."""
    if len(found) != 2:
        return found
    bare, full = sorted(found, key=lambda described: bool(described.gpus))
    if bare.gpus or full.driver not in (None, bare.driver):
        return found
    return [
        replace(
            full,
            driver=bare.driver,
            cuda=full.cuda or bare.cuda,
            platform=full.platform or bare.platform,
        )
    ]
