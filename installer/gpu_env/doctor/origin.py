"""What a log tells beside its errors: which program wrote it, where, and how the job went on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpu_env.doctor.messages import signs
from gpu_env.doctor.messages.patterns import Haystack, values_of
from gpu_env.model.package_change import Interpreter

_REACH = 300
_MOST_FRAMES = 2000
_SITE = re.compile(
    r"(?:[/\\]lib(?:64)?(?:/python3(?:\.(?P<minor>\d{1,2})t?)?)?|\\python3(?P<user>\d{1,2}))"
    r"[/\\]{1,2}(?:site|dist)-packages(?:[/\\]{1,2}(?P<module>\w{1,60}))?"
)
_POSIX_ROOT = re.compile(r"""(?:"(/[^"]*)|'(/[^']*)|(?<![^\s(\[=:])(/[^\s"':]*))$""")
_WINDOWS_ROOT = re.compile(r"""[A-Za-z]:\\[^"<>|?*:%]*$""")
_CONDA = re.compile(r"(?i)[/\\]\.?(\w*conda\w*|\w*mamba\w*|miniforge\w*)([/\\]|$)")
_WINDOWS_VENV = re.compile(r"(?i)\\\.?[\w-]*env[\w.]*$")
_SHARED_ROOTS = ("/usr", "/usr/local", "")
_WINDOWS_MINOR = re.compile(r"(?:python|\bcp)3\.?(\d{1,2})\b|python version: 3\.(\d{1,2})\b")


@dataclass(frozen=True)
class Origin:
    signs: Mapping[str, int] = field(default_factory=dict)
    """Each tag of signs.toml that the log shows, and where it does so last."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """The versions that it states, by their names in signs.toml."""
    accepted: tuple[str, ...] = ()
    """The only releases of CUDA that the program takes, where it lists them."""
    modules: tuple[str, ...] = ()
    """The top-level Python packages in its paths, the last one first."""
    interpreter: Interpreter | None = None
    venvs: tuple[str, ...] = ()

    def shows(self, tag: str, after: int = -1) -> bool:
        return self.signs.get(tag, -1) > after


def read_origin(text: str, haystack: Haystack) -> Origin:
    """`haystack` holds the text in lower case."""
    shown: dict[str, int] = {}
    facts: dict[str, str] = {}
    accepted: list[str] = []
    for row in signs.rows():
        for hit in haystack.matches(row.pattern):
            if row.sign.tag:
                shown[row.sign.tag] = max(hit.start(), shown.get(row.sign.tag, 0))
            elif row.sign.fact == "accepted":
                accepted += re.findall(r"\d{1,2}\.\d", hit[0])
                break
            elif row.sign.fact:
                facts.setdefault(row.sign.fact, *values_of(hit).values())
                break
    if shown.get("linux", -1) > shown.get("windows", -1):  # Windows' prompt, above an `ssh`.
        shown.pop("windows", None)
    site_dirs = list(_SITE.finditer(haystack.text))[-_MOST_FRAMES:][::-1]
    roots = [
        (root, site_dir)
        for site_dir in site_dirs
        if (root := _root(text, site_dir.start())) is not None
    ]
    modules = tuple(
        dict.fromkeys(site_dir["module"] for site_dir in site_dirs if site_dir["module"])
    )
    for sign in signs.signs():
        if sign.tag and not set(modules).isdisjoint(sign.modules):
            shown.setdefault(sign.tag, 0)
    return Origin(
        shown,
        facts,
        tuple(dict.fromkeys(accepted)),
        modules,
        _interpreter(*roots[0], haystack.text) if roots else None,
        tuple(dict.fromkeys(root for root, _ in roots if root.startswith("/"))),
    )


def _root(text: str, end: int) -> str | None:
    """The folder that `lib` lies in."""
    before = text[max(end - _REACH, 0) : end].rpartition("\n")[2]
    if found := _WINDOWS_ROOT.search(before):
        return re.sub(r"\\+", r"\\", found[0]).rstrip("\\")
    found = _POSIX_ROOT.search(before)
    return "".join(found.groups("")) if found and found[0].isprintable() else None


def _interpreter(root: str, site_dir: re.Match[str], low: str) -> Interpreter:
    conda = root if _CONDA.search(root) else None
    if root.startswith("/"):
        name = f"python3.{site_dir['minor']}" if site_dir["minor"] else "python3"
        is_shared = root in _SHARED_ROOTS or root.endswith("/.local")
        minor = int(site_dir["minor"]) if site_dir["minor"] else None
        return Interpreter((name if is_shared else f"{root}/bin/python",), minor, conda)
    if site_dir["user"]:
        return Interpreter(("py", f"-3.{site_dir['user']}"), int(site_dir["user"]), on_windows=True)
    stated = _WINDOWS_MINOR.search(low)
    minor = int("".join(stated.groups(""))) if stated else None
    folder = f"{root}\\Scripts" if _WINDOWS_VENV.search(root) and not conda else root
    return Interpreter((f"{folder}\\python.exe",), minor, conda, on_windows=True)
