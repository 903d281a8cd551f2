"""What the job did after a message, which may show that the message did not stop it."""

from dataclasses import replace

from gpu_env.doctor.logs import Log
from gpu_env.model.finding import Finding


def has_gpu_after(log: Log, place: int) -> bool:
    """Whether it was seen on a GPU, or says so later and does not take that back."""
    last = log.origin.signs.get("on-gpu", -1)
    if log.used_gpu is not None:
        return log.used_gpu
    return last > place and not log.origin.shows("on-cpu", after=last)


def went_on(log: Log, place: int) -> bool:
    """A job that ends in an error has gone on only if that error is known to be another one."""
    if log.code == 0 or (log.bug and log.bug.is_own):
        return True
    has_progress = log.origin.shows("progress", after=place) or has_gpu_after(log, place)
    ends_otherwise = any(
        message.end > place and not message.meaning.vague for message in log.messages
    )
    return has_progress and (ends_otherwise or not (log.ends_in_failure or log.code))


def may_have_failed(log: Log) -> bool:
    return bool(log.code) or log.origin.shows("crash") or log.origin.shows("on-cpu")


def fell_back(log: Log, place: int) -> bool:
    """Whether it went on without the GPU, which is the very fault that users look for."""
    if log.used_gpu is not None:
        return not log.used_gpu
    return log.origin.shows("on-cpu") and not has_gpu_after(log, place)


def survived(finding: Finding) -> Finding:
    if finding.status != "fail":
        return finding
    return replace(finding, status="warn", summary=f"{finding.summary}; the job went on after it")
