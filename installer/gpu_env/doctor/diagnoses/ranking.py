"""Running every diagnosis, and putting root causes before their consequences.

To add a diagnosis, write a function from `Evidence` to findings in the module of its topic, and
name it in that module's `DIAGNOSES`.
"""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType

from gpu_env.doctor.diagnoses import (
    circumstances,
    compat,
    compilers,
    cures,
    driver,
    fit,
    messages,
    missing,
    outdated,
    packages,
    programs,
    shadowed,
)
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.diagnoses.phrases import printable
from gpu_env.model.finding import GRAVITY, Finding

_OF_WHAT_IS_THERE = (shadowed, outdated, packages)
_OF_THE_REST = (driver, compat, fit, programs, compilers)
_OF_OUR_KINDS = ("driver-too-old", "host-unsupported")
_NOT_OF_THIS_DRIVER = ("elsewhere", "rocm", "radeon", "opencl", "amd")
_CAUSES_FIRST = (
    "program",
    "host",
    "driver",
    "container",
    "gpu",
    "package",
    "build",
    "extension",
    "toolkit",
    "file",
    "library",
    "compiler",
)


def diagnose(evidence: Evidence, others: Sequence[Finding] = ()) -> list[Finding]:
    """`others` are findings from elsewhere, to be put in their place."""
    of_log: list[Finding] = []
    found = _run(evidence, _OF_THE_REST)
    for program in evidence.programs:
        alone = replace(evidence, programs=(program,))
        lacks = _run(alone, (missing,))
        if program.form in ("log", "run"):
            of_log += [*lacks, *programs.other_libraries(alone)]
        faults = [*lacks, *_run(alone, _OF_WHAT_IS_THERE)]
        is_clear = not faults and program.form != "log"
        found += filter(None, [programs.all_clear(program)]) if is_clear else faults
    found = [finding for finding in (*found, *others) if finding not in of_log]
    # What explains the log comes first, and stands for the warnings and symptoms of its kind.
    logged = messages.explain(evidence, found, of_log)
    ids = {finding.id for finding in logged if finding.status == "fail"}
    explained = any(id.startswith(("driver-", "container-", "gpu-hidden")) for id in ids)
    found = [finding for finding in found if finding.status == "fail" or finding.id not in ids]
    found = [
        finding for finding in found if not (explained and driver.is_symptom(evidence, finding))
    ]
    if evidence.log and not circumstances.tags(evidence).isdisjoint(_NOT_OF_THIS_DRIVER):
        found = [
            finding
            for finding in found
            if (finding.id, finding.status) != ("driver-missing", "warn")
        ]
    if logged:
        found = [
            finding
            for finding in found
            if finding.status != "warn" or finding.id not in _OF_OUR_KINDS
        ]
    every = dict.fromkeys([*logged, *found, *messages.nothing_known(evidence, logged)])
    ranked = sorted(every, key=lambda finding: _rank(finding, finding in logged))
    of_host, rows = {*found, *of_log}, cures.of_the_system(evidence)
    return [
        replace(
            finding,
            summary=printable(finding.summary),
            fix=cures.for_finding(evidence, finding, rows) if finding in of_host else finding.steps,
        )
        for finding in ranked
    ]


def _run(evidence: Evidence, topics: Sequence[ModuleType]) -> list[Finding]:
    return [finding for topic in topics for run in topic.DIAGNOSES for finding in run(evidence)]


def _rank(finding: Finding, is_logged: bool) -> tuple[int, bool, int]:
    topic = finding.id.partition("-")[0]
    place = _CAUSES_FIRST.index(topic) if topic in _CAUSES_FIRST else len(_CAUSES_FIRST)
    return GRAVITY.index(finding.status), not is_logged, place
