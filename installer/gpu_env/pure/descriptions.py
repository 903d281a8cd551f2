"""Reading a file that describes one or more machines, in whichever forms it holds."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from gpu_env.model.errors import InputError
from gpu_env.pure.descriptions_csv import is_csv, read_csv
from gpu_env.pure.descriptions_json import read_document
from gpu_env.pure.descriptions_smi import START, read_reports
from gpu_env.pure.descriptions_values import Description, Unreadable
from gpu_env.pure.gpu_names import has_arm_cpu

_HINT = "on the GPU machine, save the output of `nvidia-smi` or `gpu-env detect --json`"
_LONGEST_LINE = 4096
_MOST_LINES = 100_000
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\ufeff]")
_LABEL = re.compile(r" *([\w.-]+): (.*)")
_JSON_START = re.compile(r'^[ \t]*(?=\{\s*["}])', re.MULTILINE)
_FAILURE = re.compile(
    r"NVIDIA-SMI has failed|Failed to initialize NVML|No devices were found"
    r"|Unable to determine the device handle|nvidia-smi:.{0,20}(not found|No such file)",
    re.IGNORECASE,
)


def read_descriptions(text: str, source: str) -> list[Description]:
    """At least one description. `source` is what an error calls the text."""
    try:
        found = [
            replace(described, node=described.node or node)
            for node, part in _by_node(_TERMINAL_CODES.sub("", text)).items()
            for described in _read_part(part)
        ]
        failures = [
            " ".join(_TERMINAL_CODES.sub("", line).split())[:160]
            for line in text.split("\n")
            if len(line) < _LONGEST_LINE and _FAILURE.search(line) and '"' not in line
        ]
        if not found:
            raise Unreadable(_why_nothing(text, failures))
    except Unreadable as error:
        raise InputError(
            f"cannot read a machine's description from {source}",
            cause=str(error),
            hint=error.hint or _HINT,
        ) from error
    notes = [f"not checked, as nvidia-smi failed: {line}" for line in dict.fromkeys(failures)]
    return [replace(found[0], warnings=(*found[0].warnings, *notes)), *found[1:]]


def _why_nothing(text: str, failures: list[str]) -> str:
    if failures:
        return f"nvidia-smi had failed there: {failures[0]}"
    return (
        "it names no NVIDIA driver or GPU in a form that we know" if text.strip() else "it is empty"
    )


def _by_node(text: str) -> dict[str | None, str]:
    """Sort out lines that pdsh, clush or `srun --label` began with a node's name or number."""
    if text.startswith("{"):
        return {None: text}
    lines = text.split("\n")
    if len(lines) > _MOST_LINES:
        raise Unreadable(f"it has more than {_MOST_LINES:,} lines, the limit for pasted text")
    labelled = [_LABEL.match(line) for line in lines]
    nodes = {found[1] for found in labelled if found and _begins_description(found[2])}
    parts: dict[str | None, list[str]] = {}
    for line, found in zip(lines, labelled, strict=True):
        node, rest = (found[1], found[2]) if found and found[1] in nodes else (None, line)
        parts.setdefault(node, []).append(rest)
    return {node: "\n".join(part) for node, part in parts.items()}


def _begins_description(line: str) -> bool:
    return line == "{" or (len(line) < _LONGEST_LINE and bool(START.search(line) or is_csv(line)))


def _read_part(text: str) -> Iterator[Description]:
    """Our JSON documents, and the pasted reports around them."""
    pasted, position = [], 0
    while start := _JSON_START.search(text, position):
        pasted.append(text[position : start.start()])
        try:
            document, position = json.JSONDecoder().raw_decode(text, start.end())
        except (ValueError, RecursionError) as error:
            raise Unreadable(f"its JSON is broken or cut short: {error}") from error
        yield from read_document(document)
    yield from _read_pasted("".join([*pasted, text[position:]]))


def _read_pasted(text: str) -> Iterator[Description]:
    lines = [line for line in text.split("\n") if line and len(line) < _LONGEST_LINE]
    if len(lines) > _MOST_LINES:
        raise Unreadable(f"it has more than {_MOST_LINES:,} lines, the limit for pasted text")
    found = [
        *read_reports([" ".join(line.split()) for line in lines]),
        *read_csv([line for line in lines if "|" not in line]),
    ]
    for described in _joined(found):
        if any(has_arm_cpu(gpu.name) for gpu in described.gpus):
            described = replace(described, platform=described.platform or "linux-aarch64")
        yield described


def _joined(found: list[Description]) -> list[Description]:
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
