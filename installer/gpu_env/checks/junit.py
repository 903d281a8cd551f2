"""Findings as JUnit XML, which CI systems and cluster health checks read."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from gpu_env.model.finding import Finding
from gpu_env.system.files import make_folders, write_text

_ELEMENTS = {"fail": "failure", "skip": "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, suite_name: str, findings: Sequence[Finding]) -> None:
    make_folders(path.parent)
    write_text(path.resolve(), to_junit(suite_name, findings))


def to_junit(suite_name: str, findings: Sequence[Finding]) -> str:
    statuses = [finding.status for finding in findings]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=suite_name,
        tests=str(len(findings)),
        failures=str(statuses.count("fail")),
        errors="0",
        skipped=str(statuses.count("skip")),
    )
    for finding in findings:
        # Readers merge cases that have one class and name, as two GPUs' or two loads' would.
        subject = finding.device or (finding.library or "").rpartition("/")[2]
        classname = f"{suite_name}.{subject.replace('.', '_')}" if subject else suite_name
        case = ElementTree.SubElement(suite, "testcase", classname=classname, name=finding.id)
        if tag := _ELEMENTS.get(finding.status):
            ElementTree.SubElement(case, tag, message=finding.summary).text = finding.fix
        else:
            ElementTree.SubElement(case, "system-out").text = f"{finding.status}: {finding.summary}"
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
