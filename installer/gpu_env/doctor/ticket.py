"""A report to paste into a ticket, with nothing in it that names the user or opens a door."""

import re
from collections.abc import Mapping, Sequence

from gpu_env.doctor.diagnoses.phrases import printable
from gpu_env.doctor.ticket_variables import hidden_parts, shown_variables
from gpu_env.doctor.ticket_words import REMOVED
from gpu_env.model.finding import Finding
from gpu_env.model.host import Host
from gpu_env.resolver.fit import gpu_name
from gpu_env.system.identity import Identity
from gpu_env.system.native import owners

_SECRET_WORDS = r"token|secret|passw|credential|api[_-]?key|access[_-]?key|auth|signature"
_SECRET_NAME = re.compile(rf"{_SECRET_WORDS}|_key$", re.IGNORECASE)
_SHORTEST_SECRET = 6
_QUOTE = "'\"'\"'"
"""How a fix spells an apostrophe."""
_URL = re.compile(r"""\b([a-z][a-z0-9+]{1,15}://)[^\s'"`]+""")
_PUBLIC_URL = re.compile(
    r"https://(pypi\.org|download\.pytorch\.org|developer\.download\.nvidia\.com)[\w./-]*"
)
_IN_HOMES = re.compile(r"(/(?:home\d?|homes|[Uu]sers)/)[^/\s:'\",;<]+")
_FOLDER = re.compile(r"(?<=/)[\w.-]{1,32}")
_PRIVATE = (
    r"[\w.+-]{1,64}@[a-zA-Z][\w-]*(?:\.[\w-]+)*\.[a-zA-Z]{2,}\b",
    r"(?<=GPU-|MIG-)[0-9a-fA-F][0-9a-fA-F-]{3,}",
    r"(?i)(?<=bearer )\S+",
    r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|pypi-|sk-|AKIA)[\w-]{12,}",
)
_ASSIGNED_SECRET = re.compile(rf"(?i)((?:{_SECRET_WORDS})\w{{0,40}}=)[^\s&:/'\"]+")
_NOBODYS_NAMES = {"", "root", "admin", "user", "gpu", "cuda", "nvidia", "localhost", "ubuntu"}
"""These name nobody. Removing such words would garble the report, as in CUDA_ROOT."""


def markdown(
    version: str,
    host: Host,
    environ: Mapping[str, str],
    findings: Sequence[Finding],
    trees: Sequence[str],
) -> str:
    facts = {
        "gpu-env": version,
        "Platform": f"{host.platform}, glibc {host.glibc}",
        "Driver": f"{host.driver}, CUDA {host.cuda}" if host.driver else "none",
        "GPUs": ", ".join([*map(gpu_name, host.gpus), *host.other_gpus]) or "none",
    }
    lines = ["## gpu-env doctor", "", *(f"- {name}: {fact}" for name, fact in facts.items())]
    lines += ["", "### Findings"]
    for finding in findings:
        fix = [f"fix: {printable(finding.fix)}"] if finding.fix else []
        lines += ["", f"**{finding.status}** `{finding.id}`", "", *_block([finding.summary, *fix])]
    variables = [printable(f"{name}={value}") for name, value in shown_variables(environ).items()]
    for title, block in (("Libraries", trees), ("Variables", variables)):
        lines += ["", f"### {title}", "", *_block(block)] if block else []
    return "\n".join(lines)


def redact(text: str, identity: Identity, environ: Mapping[str, str]) -> str:
    """For what paths and values may still hold. `ticket_words` keeps a job's own text out."""
    hidden = dict(hidden_parts(environ))
    hidden |= {value: REMOVED for name, value in environ.items() if _SECRET_NAME.search(name)}
    text = _URL.sub(_without_address, text)
    for secret in sorted(hidden, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            for form in (
                secret,
                printable(secret),
                repr(secret)[1:-1],
                secret.replace("'", _QUOTE),
            ):
                text = text.replace(form, hidden[secret])
    for pattern in _PRIVATE:
        text = re.sub(pattern, REMOVED, text)
    text = _ASSIGNED_SECRET.sub(rf"\1{REMOVED}", text)
    return _without_names(text, identity)


def _without_address(url: re.Match[str]) -> str:
    return url[0] if _PUBLIC_URL.fullmatch(url[0]) else url[1] + REMOVED


def _without_names(text: str, identity: Identity) -> str:
    homes = sorted({home.rstrip("/") for home in identity.homes} - {""}, key=len, reverse=True)
    for home in homes:
        text = re.sub(rf"(?<![\w.-]){re.escape(home)}(?![\w-])", "~", text)
    text = _IN_HOMES.sub(r"\1<user>", text)
    others = set(filter(owners.is_a_persons_account, set(_FOLDER.findall(text))))
    for names, mask in ((identity.hosts, "<host>"), (identity.names | others, "<user>")):
        for name in sorted(names, key=len, reverse=True):
            if name.lower() not in _NOBODYS_NAMES:
                text = re.sub(rf"(?i)(?<![a-z<]){re.escape(name)}(?![a-z])", mask, text)
    return text


def _block(lines: Sequence[str]) -> list[str]:
    """Indented, so that no name in it can end the block or turn into markup."""
    return [f"    {line}" for line in lines]
