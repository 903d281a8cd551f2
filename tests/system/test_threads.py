"""Work that is done while another waits."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("body", "printed"), [("print('loaded')", "loaded\n"), ("raise ImportError('broken')", "")]
)
def test_an_import_meanwhile_runs_to_its_end_and_never_complains(tmp_path, body, printed):
    (tmp_path / "slow.py").write_text(f"import time\ntime.sleep(0.2)\n{body}\n")
    code = "from gpu_env.system.threads import import_meanwhile; import_meanwhile('slow')"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, printed, "")
