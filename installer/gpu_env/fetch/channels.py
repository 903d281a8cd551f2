"""The addresses of what is not a wheel. No listing is read: a pin says where its file lies."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_env.fetch import urls
from gpu_env.fetch.config import NetworkConfig
from gpu_env.fetch.urls import local_path
from gpu_env.model.errors import FetchError, InputError
from gpu_env.model.plan import Wheel
from gpu_env.model.steps import Say, Set
from gpu_env.vendors.nvidia import redistributables

if TYPE_CHECKING:
    from gpu_env.fetch.conda_config import CondaConfig

NVIDIA_MIRROR = "GPU_ENV_NVIDIA_MIRROR"
_SETTINGS = {"conda": "conda's channel settings (.condarc)", "nvidia": NVIDIA_MIRROR}


class Channels:
    @cached_property
    def _conda(self) -> "CondaConfig":
        from gpu_env.fetch.conda_config import load_conda_config  # Wheels need no YAML.

        return load_conda_config()

    def over(self, config: NetworkConfig) -> NetworkConfig:
        """For a conda package, conda's proxy and certificates come before pip's and uv's."""
        if proxies := self._conda.proxies:
            config = replace(config, proxies=proxies, no_proxy=())
        if self._conda.skips_certificates:
            return replace(config, trusted_hosts=("*",))
        return replace(config, cert=self._conda.certificates or config.cert)

    def urls(self, archive: Wheel) -> list[str]:
        if archive.packaging == "nvidia":
            server = os.environ.get(NVIDIA_MIRROR) or redistributables.ADDRESS
            return [f"{_as_url(server, archive)}/{redistributables.path_of(archive.filename)}"]
        channel, _, subdir = (archive.channel or "").partition("/")
        found = [
            f"{_as_url(address, archive)}/{subdir}/{archive.filename}"
            for address in self._conda.addresses(channel)
        ]
        if self._conda.offline and not (found := list(filter(local_path, found))):
            raise FetchError(
                f"cannot find {archive.filename}",
                cause="conda's `offline` setting rules out the network",
                hint=(
                    Set("CONDA_OFFLINE", "false"),
                    Say("or name a folder that holds it with --wheelhouse"),
                ),
            )
        return found


def other_source_hint(archive: Wheel) -> str:
    return (
        f"no PyPI mirror has this file: name another server in {_SETTINGS[archive.packaging]}, "
        "or run `gpu-env download` on another machine and give its folder to --wheelhouse"
    )


def _as_url(address: str, archive: Wheel) -> str:
    path = os.path.expanduser(address)
    url = Path(path).as_uri() if os.path.isabs(path) else address
    if not urls.is_usable(url):
        raise InputError(
            f"cannot use the address {urls.shown(address)}",
            cause="it is neither a valid http, https or file URL nor an absolute path",
            hint=f"mend {_SETTINGS[archive.packaging]}",
        )
    return url.rstrip("/")
