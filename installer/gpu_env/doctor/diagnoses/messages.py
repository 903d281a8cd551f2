"""Choosing among the causes that each message of a log suggests.

The libraries that a log lacks are diagnosed as a program's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpu_env.doctor.diagnoses import checks, circumstances, course, cures, driver
from gpu_env.doctor.diagnoses.checks import Verdict
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.logs import Log, Message
from gpu_env.doctor.messages.table import Cause, causes
from gpu_env.model.finding import Finding
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS

BUG = "program-bug"
OF_THE_PROGRAM = (BUG, "data-invalid")
_WATCH = {
    LINUX: "run `gpu-env doctor --run -- COMMAND`, with the job's modules loaded",
    WINDOWS: "name the program or its venv, as in `gpu-env doctor PATH`",
}[SYSTEM]
_MEND = "mend the program or its input: the traceback shows where"
# A driver that does not start shows as any of these.
_OF_THE_DRIVER = ("driver-", "gpu-hidden", "log")
# After these, a job that goes on has recovered. After the others it may be on the CPU.
_STOP_A_JOB = ("gpu-busy", "toolkit-", "host-compiler", "data-invalid")


@dataclass(frozen=True)
class _Reading:
    message: Message
    name: str
    """Of its likeliest cause."""
    verdict: Verdict
    fault: Finding | None = None
    """One that was found on this host, and accounts for it."""

    @property
    def cause(self) -> Cause:
        return causes()[self.name]


def explain(
    evidence: Evidence, seen: Sequence[Finding], of_log: Sequence[Finding]
) -> list[Finding]:
    """The findings that account for the log. Where one that was `seen` here does, it is that one.

    `of_log` are those about the libraries that the log lacks.
    """
    if (log := evidence.log) is None:
        return []
    faults = [f for f in seen if f.status == "fail" and not driver.is_symptom(evidence, f)]
    # The table has the more telling ones first.
    in_order = sorted(log.messages, key=lambda message: message.meaning.place)
    is_elsewhere = not circumstances.tags(evidence).isdisjoint(("elsewhere", "rocm"))
    of_driver = [] if is_elsewhere else [found.id for found in driver.first_cause(evidence)]
    readings = [_read(evidence, message, faults, of_driver) for message in in_order]
    readings = [reading for reading in readings if not _is_refuted(log, reading, readings)]
    if evidence.chose_cpu:
        readings = [reading for reading in readings if not _took_the_cpu(log, reading)]
    if not evidence.is_watched and _did_without_libraries(log):
        of_log = list(map(course.survived, of_log))
    telling = [_finding(evidence, log, r) for r in readings if not r.message.meaning.vague]
    findings = [*_bug(log), *of_log, *telling]
    if not any(map(_is_enough, findings)):
        vague = [reading for reading in readings if reading.message.meaning.vague]
        vague.sort(key=lambda reading: course.went_on(log, reading.message.end))
        findings += [_finding(evidence, log, reading) for reading in vague[:1]]
    gravest: dict[str, Finding] = {}
    for finding in findings:
        if finding.id not in gravest or finding.status == "fail" != gravest[finding.id].status:
            gravest[finding.id] = finding
    if evidence.is_watched:  # `log` only sends the reader to `--run`.
        gravest.pop("log", None)
    return list(gravest.values())


def nothing_known(evidence: Evidence, explained: Sequence[Finding]) -> Iterator[Finding]:
    log = evidence.log
    if not log or explained or log.missing or evidence.is_watched:
        return
    summary = "the log holds no error that gpu-env knows"
    if log.messages:
        quote = log.messages[0].shown or log.messages[0].text
        summary = f'the log has "{quote}", but the program then got the GPU, so that did no harm'
    elif log.harmless:
        summary += f'; "{log.harmless[0]}" is harmless'
    yield Finding("log", "skip", summary, _WATCH)


def _is_enough(finding: Finding) -> bool:
    return finding.status == "fail" or finding.id in OF_THE_PROGRAM


def _bug(log: Log) -> list[Finding]:
    if not log.bug or (not log.bug.is_own and (log.messages or log.missing)):
        return []
    summary = f"the program ends in its own {log.bug.name}, which is no fault of the set-up"
    return [Finding(BUG, "warn", summary, _MEND)]


def _did_without_libraries(log: Log) -> bool:
    return course.went_on(log, log.missing_end) and not course.fell_back(log, log.missing_end)


def _took_the_cpu(log: Log, reading: _Reading) -> bool:
    end = reading.message.end
    got_further = course.went_on(log, end) or any(
        other.end > end and "opencl-cpu" not in other.meaning.causes for other in log.messages
    )
    return reading.name == "opencl-cpu" and got_further


def _is_refuted(log: Log, reading: _Reading, others: Sequence[_Reading]) -> bool:
    if reading.fault:
        return False
    message = reading.message
    if (
        reading.cause.denies_gpu
        and message.meaning.vague
        and course.has_gpu_after(log, message.end)
    ):
        return True
    return any(
        reading.name in other.cause.explains and not course.went_on(log, other.message.end)
        for other in others
        if not other.message.meaning.vague
    )


def _read(
    evidence: Evidence, message: Message, faults: Sequence[Finding], of_driver: list[str]
) -> _Reading:
    """`of_driver` are the ids of what was found about this host's driver, where that counts."""
    names = message.meaning.causes
    weighed = [(name, _weigh(evidence, message, causes()[name])) for name in names]
    name, verdict = min(weighed, key=lambda pair: _doubt(message, causes()[pair[0]], pair[1]))
    ids = [causes()[name].id for name in names]
    if message.meaning.vague and "log" in ids:
        ids += [fault.id for fault in faults]
    if any(id.startswith(_OF_THE_DRIVER) for id in ids) and "amd" not in names[-1]:
        ids = of_driver + ids
    fault = next((fault for id in ids for fault in faults if fault.id == id), None)
    return _Reading(message, name, verdict, fault)


def _finding(evidence: Evidence, log: Log, reading: _Reading) -> Finding:
    message, cause, verdict = reading.message, reading.cause, reading.verdict
    if reading.fault:
        return reading.fault
    is_its_own = reading.name == message.meaning.causes[0]
    text = message.meaning.text if is_its_own and message.meaning.text else cause.text
    source = "the job's output" if evidence.is_watched else "the log"
    summary = f'{text}: {source} has "{message.shown or message.text}"'
    if verdict.holds:
        summary += f"; here, {verdict.seen}"
    elif cause.id != BUG:
        summary += "; not confirmed here" + (f", where {verdict.seen}" if verdict.seen else "")
    steps = cures.for_message(evidence, message, reading.name)
    shell = circumstances.shell(evidence)
    finding = Finding(cause.id, cause.status_word, summary, steps, shell=shell)
    if message.meaning.vague and verdict.holds is False and not course.may_have_failed(log):
        return replace(finding, status="warn")
    if not course.went_on(log, message.end):
        return finding
    has_recovered = cause.id.startswith(_STOP_A_JOB) or course.has_gpu_after(log, message.end)
    is_a_guess = not (verdict.holds or (cause.denies_gpu and course.fell_back(log, message.end)))
    return course.survived(finding) if has_recovered or is_a_guess else finding


def _weigh(evidence: Evidence, message: Message, cause: Cause) -> Verdict:
    verdict = getattr(checks, cause.check)(evidence, message) if cause.check else Verdict()
    is_logged = evidence.log and evidence.log.refused.intersection(message.meaning.codes)
    usual = [causes()[name] for name in message.meaning.causes if not causes()[name].needs_proof]
    if is_logged and not verdict.holds and cause in usual[:1]:
        return Verdict(True, "the driver's own log says so")
    if evidence.is_watched and verdict.holds is False:
        return verdict._replace(is_refuted=True)
    return verdict


def _doubt(message: Message, cause: Cause, verdict: Verdict) -> int:
    """A host that is well clears no cause of a saved log, which may be another node's."""
    if verdict.holds and (cause.needs_proof or message.meaning.vague):
        return 0
    if verdict.is_likely:
        return 1
    return 4 if cause.needs_proof else 3 if verdict.is_refuted else 2
