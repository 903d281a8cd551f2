"""pip's variables and files, weighed as `pip install` weighs them."""

import configparser
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

import platformdirs

from gpu_env.fetch.config.values import (
    Location,
    ToolConfig,
    is_true,
    read_if_there,
    seconds,
    unreadable,
)
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.system.native import places
from gpu_env.system.venvs import active_venv

# configparser's time grows with the square of the lines that it cannot parse.
MAX_LINES = 2000
_FILE, _OLDER_FOLDER = {LINUX: ("pip.conf", "~/.pip"), WINDOWS: ("pip.ini", "~/pip")}[SYSTEM]
_SYNONYMS = {"pypi-url": "index-url", "default-timeout": "timeout"}


class _Value(NamedTuple):
    text: str = ""
    origin: str = ""


def read_pip_config() -> ToolConfig:
    values = _values()

    def text(key: str) -> str:
        return values.get(key, _Value()).text

    def locations(key: str, *, flat: bool = False) -> list[Location]:
        words = [text(key)] if key == "index-url" else text(key).split()
        return [Location(word, flat=flat, origin=values[key].origin) for word in words if word]

    default, extra = locations("index-url"), locations("extra-index-url")
    links = locations("find-links", flat=True)
    no_index = values.get("no-index", _Value())
    keyring = text("keyring-provider") or "auto"
    if keyring == "auto" and is_true(text("no-input")):
        keyring = "disabled"
    return ToolConfig(
        default=default or None,
        default_is_variable=values.get("index-url", _Value()).origin.startswith("PIP_"),
        extra=extra,
        find_links=links,
        mentioned=[*default, *extra, *links],
        no_index=f"pip's no-index setting ({no_index.origin})" if is_true(no_index.text) else None,
        trusted_hosts=text("trusted-host").split(),
        keyring=keyring,
        timeout=seconds(text("timeout")),
        client_cert=text("client-cert") or None,
        cert=text("cert") or None,
        proxies=dict.fromkeys(("http", "https"), text("proxy")) if text("proxy") else {},
        proxy_variables=not is_true(text("no-proxy-env")),
    )


def _values() -> dict[str, _Value]:
    """A variable beats `[install]` in any file, which beats `[global]` in every file.

    A value replaces a weaker one, even a list. An empty value cancels only within its section.
    """
    sections: dict[str, dict[str, _Value]] = {"global": {}, "install": {}}
    for path in _files():
        parser = _parse(path)
        for section in parser.sections():
            if section.lower() in sections:
                for key, text in parser.items(section):
                    sections[section.lower()][_key(key)] = _Value(text, str(path))
    variables = {
        _key(name.removeprefix("PIP_")): _Value(text, name)
        for name, text in os.environ.items()
        if name.startswith("PIP_") and text
    }
    layers = (*sections.values(), variables)
    return {key: value for layer in layers for key, value in layer.items() if value.text}


def _key(name: str) -> str:
    key = name.lower().replace("_", "-").removeprefix("--")
    return _SYNONYMS.get(key, key)


def _files() -> list[Path]:
    """The weakest comes first."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    own = platformdirs.PlatformDirs("pip", appauthor=False, roaming=True, multipath=True)
    folders = [*own.site_config_dir.split(os.pathsep), *places.SHARED_SETTINGS]
    if not os.path.exists(named):
        folders += [os.path.expanduser(_OLDER_FOLDER), own.user_config_dir]
    # The user's pip is that of the active environment, while gpu-env often has one of its own.
    folders += [sys.prefix, active_venv(os.environ) or sys.prefix]
    return [*(Path(folder, _FILE) for folder in folders), Path(named)]


def _parse(path: Path) -> configparser.RawConfigParser:
    lines = [line for line in read_if_there(path).split("\n") if line.lstrip()[:1] not in "#;"]
    if len(lines) > MAX_LINES:
        raise unreadable(path, f"it has more than {MAX_LINES:,} lines, which is the limit")
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    try:
        # Its time also grows with the square of a run of spaces.
        parser.read_file(re.sub(r"(?<=\S)\s{8,}", " ", line) for line in lines)
    except configparser.Error:
        # The parser's own message quotes the line, which may hold a password.
        raise unreadable(path, "it is not an INI file with a [global] section") from None
    return parser
