"""Where a conda channel is, by the settings that the user already gave conda or mamba."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import yaml

from gpu_env.model.errors import InputError
from gpu_env.model.table import Table
from gpu_env.system.files import read_text

_LIMIT = 100_000  # PyYAML is slow, and takes hundreds of bytes of memory for each one.
_HINT = "mend or move it"
_CONDA_NAMES = (".condarc", "condarc", "condarc.d")
_MAMBA_NAMES = (".mambarc", "mambarc", "mambarc.d")
_NULL = ("", "~", "null")
_TRUE = ("1", "true", "yes", "on", "y")
_FALSE = ("0", "false", "no", "off", "n", "<false>")
_USUAL_CERTIFICATES = (*_TRUE, "truststore", "<system>")


@dataclass(frozen=True)
class CondaConfig:
    layers: tuple[Table, ...]
    """The one that wins comes first."""

    @property
    def offline(self) -> bool:
        return (self._first("offline") or "").lower() in _TRUE

    @property
    def proxies(self) -> dict[str, str]:
        """By a scheme, or by `scheme://host`."""
        found: dict[str, str] = {}
        for layer in reversed(self.layers):
            found |= layer.texts_by_key("proxy_servers")
        return {key: os.path.expandvars(url) for key, url in found.items() if url not in _NULL}

    @property
    def skips_certificates(self) -> bool:
        return (self._first("ssl_verify") or "").lower() in _FALSE

    @property
    def certificates(self) -> str | None:
        """The file or the folder that `ssl_verify` names."""
        value = self._first("ssl_verify")
        if not value or value.lower() in (*_USUAL_CERTIFICATES, *_FALSE):
            return None
        return os.path.expandvars(value)

    def addresses(self, channel: str) -> list[str]:
        """The channel's address, or those of its mirrors. `$NAME` in them is a variable."""
        return [os.path.expandvars(url).rstrip("/") for url in self._addresses(channel)]

    def _addresses(self, channel: str) -> list[str]:
        for key in ("mirrored_channels", "custom_multichannels"):
            for layer in self.layers:
                if mirrors := [url for url in layer.table(key).texts(channel) if "/" in url]:
                    return mirrors
        for layer in self.layers:
            if server := layer.table("custom_channels").optional_text(channel):
                return [f"{server.rstrip('/')}/{channel}"]
        named = [url for layer in self.layers for url in layer.texts("channels")]
        if by_address := [url for url in named if url.rstrip("/").endswith(f"/{channel}")]:
            return by_address
        if server := self._first("channel_alias"):
            return [f"{server.rstrip('/')}/{channel}"]
        from rattler import Channel  # Large, and needed only where no setting names a server.

        return [Channel(channel).base_url]

    def _first(self, key: str) -> str | None:
        return next(filter(None, (layer.optional_text(key) for layer in self.layers)), None)


def load_conda_config() -> CondaConfig:
    paths = [] if os.environ.get("MAMBA_NO_RC", "").lower() in _TRUE else _files()
    files = [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]
    return CondaConfig((_variables("MAMBA"), _variables("CONDA"), *map(_read, reversed(files))))


def _variables(program: str) -> Table:
    data = {
        "channel_alias": os.environ.get(f"{program}_CHANNEL_ALIAS"),
        "offline": os.environ.get(f"{program}_OFFLINE"),
        "ssl_verify": os.environ.get(f"{program}_SSL_VERIFY"),
        "channels": os.environ.get(f"{program}_CHANNELS", "").replace(",", " ").split(),
    }
    return Table(data, f"the {program}_ variables", _HINT)


def _files() -> list[Path]:
    """conda's and mamba's search paths in one. A later file wins, and each counts only once."""
    variable = os.environ.get
    installation = os.path.dirname(os.path.dirname(variable("CONDA_EXE", "")))
    roots = (variable("CONDA_ROOT") or installation, variable("MAMBA_ROOT_PREFIX") or _mamba_root())
    conda = (platformdirs.user_config_dir("conda"), "~/.config/conda", "~/.conda")
    mamba = (platformdirs.user_config_dir("mamba"), "~/.mamba")
    prefix = variable("CONDA_PREFIX")
    paths = [
        *_files_in(("/etc/conda", "/var/lib/conda", *roots, *conda), *_CONDA_NAMES, ".mambarc"),
        *_files_in(["~"], ".condarc"),
        *_files_in([prefix], *_CONDA_NAMES),
        *_files_in(mamba, *_MAMBA_NAMES),
        *_files_in(["~", prefix], ".mambarc"),
    ]
    named = filter(None, map(variable, ("CONDARC", "MAMBARC")))
    return [*dict.fromkeys(paths), *(Path(os.path.expanduser(name)) for name in named)]


def _mamba_root() -> str:
    """micromamba's, where no variable names it."""
    former = os.path.expanduser("~/micromamba")
    return former if os.path.isdir(former) else platformdirs.user_data_dir("mamba")


def _files_in(folders: Iterable[str | None], *names: str) -> Iterator[Path]:
    for folder in filter(None, folders):
        for path in (Path(os.path.expanduser(folder), name) for name in names):
            if path.suffix != ".d":
                yield path
            elif os.access(path, os.R_OK):
                yield from sorted(path.glob("*.y*ml"))


def _read(path: Path) -> Table:
    text = read_text(path, what="settings file", limit=_LIMIT)
    try:
        data = yaml.load(text, yaml.BaseLoader) or {}  # This loader makes every value a text.
    except (yaml.YAMLError, RecursionError):
        data = None  # The parser's own message quotes the line, which may hold a password.
    if not isinstance(data, dict):
        cause = "it is not YAML with conda's settings"
        raise InputError(f"cannot read the settings in {path}", cause=cause, hint=_HINT)
    given = {key: value for key, value in data.items() if value not in _NULL}
    return Table(given, f"the settings in {path}", _HINT)
