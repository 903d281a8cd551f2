"""The certificate authorities that we trust: the system's, requests' and pip's.

Reading one bundle takes OpenSSL about 80 ms, so all connections share a context.
"""

import functools
import os
import ssl
import threading

from requests.utils import DEFAULT_CA_BUNDLE_PATH

from gpu_env.model.errors import InputError
from gpu_env.model.systems import SYSTEM, WINDOWS
from gpu_env.system.native import places

# A Python from uv or conda may look in none of these by itself.
_SYSTEM_BUNDLES = [
    f"{folder}/{path}"
    for folder in places.SHARED_SETTINGS
    for path in (
        "ssl/certs/ca-certificates.crt",
        "pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "ssl/ca-bundle.pem",
    )
]
_making = threading.Lock()


def context(bundle: str | None, of_pip: str | None, owner: object = None) -> ssl.SSLContext:
    """`bundle` is the one that requests chose. Each `owner` gets a context of its own."""
    system = ssl.get_default_verify_paths()
    found = (system.cafile, system.capath, *filter(os.path.isfile, _SYSTEM_BUNDLES))
    sources = dict.fromkeys(filter(None, found), "SSL_CERT_FILE")
    sources[bundle or DEFAULT_CA_BUNDLE_PATH] = "REQUESTS_CA_BUNDLE"
    if of_pip:
        sources[os.path.expanduser(of_pip)] = "pip's `cert` (PIP_CERT), or conda's `ssl_verify`"
    with _making:
        return _load(tuple(sources.items()), owner)


@functools.cache
def _load(sources: tuple[tuple[str, str], ...], owner: object) -> ssl.SSLContext:
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if SYSTEM == WINDOWS:
        made.load_default_certs()  # From the registry, where a company's authority is.
    for path, setting in {os.path.realpath(pair[0]): pair for pair in sources}.values():
        try:
            made.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        except OSError as error:
            raise InputError(
                f"cannot read the certificates in {path}",
                cause=error.strerror or str(error),
                hint=f"mend {setting}",
            ) from error
    return made
