"""Tests inherit only the variables named here, so that no result depends on the caller's shell."""

import os
from fnmatch import fnmatchcase

import pytest

_INHERITED = (
    # Who runs the tests, and what lets Python and NumPy start on this machine.
    *("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "LD_LIBRARY_PATH"),
    *("PYTHONPATH", "PYTHONHOME", "OPENBLAS_CORETYPE"),
    # The tests' own settings.
    *("TEST_*", "GPU_TEST_*", "PYTEST_*", "COVERAGE_*"),
    # The way to the package index and to conda's channel.
    *("PIP_*INDEX_URL", "PIP_CONFIG_FILE", "PIP_*CERT", "PIP_TRUSTED_HOST", "PIP_*TIMEOUT"),
    *("UV_*INDEX*", "UV_CONFIG_FILE", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_CACHE_DIR"),
    *("CONDARC", "MAMBARC", "CONDA_CHANNEL_ALIAS", "CONDA_SSL_VERIFY", "XDG_CONFIG_*", "NETRC"),
    *("*_PROXY", "*_proxy", "SSL_CERT_*", "*_CA_BUNDLE"),
    # For the tests of a real GPU. `no_gpu_settings` hides them from the others.
    *("CUDA*", "CUDNN*", "XLA_*", "OCL_ICD*", "OPENCL_*", "POCL_*"),
)
_FIXED = {"LANG": "C.UTF-8", "SHELL": "/bin/bash", "TERM": "xterm"}


@pytest.fixture(scope="session", autouse=True)
def known_variables():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if not any(fnmatchcase(name, pattern) for pattern in _INHERITED):
                patch.delenv(name)
        for name, value in _FIXED.items():
            patch.setenv(name, value)
        # pytest imports readline, which exports these two without telling `os.environ`.
        os.unsetenv("LINES")
        os.unsetenv("COLUMNS")
        yield
