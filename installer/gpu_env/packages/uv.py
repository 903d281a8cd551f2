"""Running uv with the user's settings, and with none that we have not read."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import tomli_w
from uv import find_uv_bin

from gpu_env.fetch import urls
from gpu_env.fetch.config.uv_files import read_tables
from gpu_env.model.errors import GpuEnvError
from gpu_env.packages.indexes import Indexes
from gpu_env.store.local_copies import uv_cache
from gpu_env.system.commands import run_program
from gpu_env.system.venvs import site_folders

_SECONDS = 48 * 3600  # Some packages compile for hours.
_USERS_KEYS = re.compile(
    r"link-mode|exclude-newer.*|keyring-provider|python-.*|concurrent-.*|index-strategy"
)
_REPLACED_VARIABLES = re.compile(
    r"UV_(.*INDEX(_URL)?|INDEX_.*_(USERNAME|PASSWORD)|FIND_LINKS|TORCH_BACKEND|(NO_)?CONFIG.*|"
    r"PYTHON|.*SYSTEM_PYTHON|PROJECT.*|WORKING_DIR|REQUIRE_HASHES|NO_VERIFY_HASHES|NO_CACHE|"
    r"NO_BUILD_ISOLATION|NATIVE_TLS|COMPILE_BYTECODE|VENV_CLEAR)|VIRTUAL_ENV|CONDA_PREFIX"
)
# A build starts Python in the source's folder. uv's own question about that Python has -I.
_NO_BUILDS = (
    "import os, sys; sys.flags.isolated or (os.write(os.open(os.environ['GPU_ENV_SOURCES'], "
    "os.O_WRONLY | os.O_CREAT | os.O_APPEND), os.getcwdb() + b'\\0'), os._exit(1))\n"
)
_LONGEST = 400


@dataclass(frozen=True)
class Outcome:
    is_good: bool
    out: str
    err: str
    """With no secret of an address."""
    sources: tuple[Path, ...] = ()
    """The folders that uv wanted to build in."""

    @property
    def summary(self) -> str:
        """uv's explanations can fill screens, and end with their point."""
        error = re.split(r"(?m)^\s*(?:hint|help):", self.err[max(self.err.find("error:"), 0) :])[0]
        text = " ".join(re.sub(r"(?m)^\s*(error|cause|Caused by):", "", error).split())
        return text if len(text) <= _LONGEST else f"… {text[-_LONGEST:].partition(' ')[2]}"


class Uv:
    """`scratch` is a private folder, since its files may hold logins."""

    def __init__(self, indexes: Indexes, options: Mapping[str, object], scratch: Path) -> None:
        self.indexes, self.options, self.scratch = indexes, options, scratch
        self.cache = uv_cache() or str(scratch / "cache")

    def run(
        self,
        arguments: Sequence[str | Path],
        *,
        options: Mapping[str, object] | None = None,
        environ: Mapping[str, str] = os.environ,
        cache: str | Path | None = None,
    ) -> Outcome:
        config_file = self.write(".toml", tomli_w.dumps(self._config(options or {})))
        command = [find_uv_bin(), "--config-file", config_file, "--cache-dir", cache or self.cache]
        command += ["--color", "never", "--no-progress", *arguments]
        env = self._environ(environ)
        done = run_program(
            list(map(str, command)), _SECONDS, self.indexes.stop, env=env, cwd=str(self.scratch)
        )
        err = re.sub(r"https?://[^\s`)'\"]+", lambda url: urls.shown(url[0]), done.err)
        return Outcome(done.code == 0, done.out, err)

    def run_without_builds(
        self,
        arguments: Sequence[str | Path],
        *,
        options: Mapping[str, object] | None = None,
        cache: str | Path | None = None,
    ) -> Outcome:
        """uv's --no-build would hide each source package, and pick old releases to avoid them.

        So uv may start a build, with a Python that only says where and runs none of its code.
        """
        log = self.write(".log", "")
        done = self.run(
            [*arguments, "--python", self._refusing_python, "--no-build-isolation"],
            options=options,
            environ={**os.environ, "GPU_ENV_SOURCES": str(log)},
            cache=cache,
        )
        folders = dict.fromkeys(filter(None, log.read_bytes().split(b"\0")))
        return Outcome(
            done.is_good, done.out, done.err, tuple(Path(os.fsdecode(f)) for f in folders)
        )

    @cached_property
    def _refusing_python(self) -> Path:
        venv = self.scratch / f"python-{os.urandom(4).hex()}"
        done = self.run(["venv", "--python", sys.executable, venv])
        if not done.is_good:
            hint = "check that uv's cache and TMPDIR are writable"
            raise GpuEnvError("cannot start uv", cause=done.summary, hint=hint)
        for site_dir in site_folders(str(venv)):
            Path(site_dir, "no-builds.pth").write_text(_NO_BUILDS)
        return venv

    def write(self, ending: str, text: str) -> Path:
        """A new file. With a slash in `ending`, it is in a folder of its own."""
        path = self.scratch / f"{os.urandom(6).hex()}{ending}"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def _config(self, more: Mapping[str, object]) -> dict[str, object]:
        indexes, config = self.indexes, self.indexes.config
        rows: list[dict[str, object]] = [
            {"url": indexes.for_uv(url), "format": "flat" if url in config.flat else "simple"}
            for url in indexes.searched
        ]
        for row, url in zip(rows, indexes.searched, strict=True):
            row |= {"ignore-error-codes": [403]} if indexes.build_at(url) else {}
            row |= {"default": True} if url == indexes.searched[-1] else {}
        table: dict[str, object] = {
            "index-strategy": "unsafe-best-match" if indexes.like_pip else "first-index",
            **self._users_options,
            **self.options,
            "index": rows,
            "no-index": not rows,
            "find-links": [indexes.for_uv(url) for url in indexes.links],
            "offline": indexes.offline,
            "system-certs": True,
            "allow-insecure-host": list(config.trusted_hosts),
            "no-proxy": list(config.no_proxy),
            **{f"{scheme}-proxy": proxy for scheme, proxy in config.proxies.items()},
        }
        for key, value in more.items():
            before = table.get(key)
            is_list = isinstance(before, list) and isinstance(value, list)
            table[key] = [*before, *value] if is_list else value  # type: ignore[misc]
        return table

    @cached_property
    def _users_options(self) -> dict[str, object]:
        tables = (table for table in reversed(read_tables()) if not table.is_of_project)
        return {k: v for table in tables for k, v in table.data.items() if _USERS_KEYS.fullmatch(k)}

    def _environ(self, given: Mapping[str, str]) -> dict[str, str]:
        config = self.indexes.config
        certificates = {"SSL_CERT_FILE": config.cert, "SSL_CLIENT_CERT": config.client_cert}
        return {
            **{name: os.path.expanduser(path) for name, path in certificates.items() if path},
            **{
                name: text
                for name, text in given.items()
                if not _REPLACED_VARIABLES.fullmatch(name)
            },
        }
