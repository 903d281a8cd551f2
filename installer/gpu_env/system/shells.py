"""The shell that the user runs us from."""

from gpu_env.model.dialects import DIALECTS, USUAL
from gpu_env.system.native import places, processes

_OTHER_NAMES = {"pwsh": "powershell", "dash": "sh", "ksh": "sh"}


def calling_shell() -> str:
    for path in processes.calling_programs():
        name = places.program_name(path).partition("-")[0]
        if (name := _OTHER_NAMES.get(name, name)) in DIALECTS:
            return name
    return USUAL
