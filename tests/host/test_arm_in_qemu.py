"""gpu-env on aarch64, with NVIDIA's own libraries."""

import json
import subprocess

import pytest

from tests.support.wine import require_platform
from tools.platforms import ARM_PYTHON

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["cu126", "cu130"])
def test_an_install_loads_and_compiles(monkeypatch, kind):
    require_platform("arm")
    monkeypatch.setenv("GPU_ENV_DRIVER_TIMEOUT", "60")
    words = ["install", "--kind", kind, "--only", "runtime,nvrtc", "--json"]
    done = subprocess.run([ARM_PYTHON, "-P", "-m", "gpu_env", *words], capture_output=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    checks = [finding for finding in result["findings"] if finding["id"] in ("load", "nvrtc")]
    assert [check["status"] for check in checks] == ["pass"] * 3
    with open(f"{result['prefix']}/gpu-env.json") as record:
        assert json.load(record)["platform"] == "linux-aarch64"
