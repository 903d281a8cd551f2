"""Running the real program."""

import json
import sys
from dataclasses import dataclass

PROGRAM = [sys.executable, "-P", "-m", "gpu_env"]


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def findings(self, id):
        return [finding for finding in self.json["findings"] if finding["id"] == id]
