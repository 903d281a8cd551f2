"""Activation as shell code. To add a shell, give it a subclass of `Shell` and a row here."""

import os
import sys
from collections.abc import Sequence

from gpu_env.compat.scripts import CHOOSER
from gpu_env.prefix.shells.base import Shell
from gpu_env.prefix.shells.csh import Csh
from gpu_env.prefix.shells.fish import Fish
from gpu_env.prefix.shells.sh import Sh
from gpu_env.prefix.variables import Assignment, spare_startup

SHELLS: dict[str, Shell] = {
    "sh": Sh(),
    "bash": Sh(),
    "zsh": Sh(),
    "fish": Fish(),
    "tcsh": Csh(),
    "csh": Csh(),
}


def activation_code(name: str, prefix: str, assignments: Sequence[Assignment]) -> str:
    """Code that activates the prefix, and defines `gpu_env_deactivate`."""
    shell = SHELLS[name]
    code = shell.activation(shell.quote(prefix), assignments, spare_startup(prefix))
    if os.path.isfile(f"{prefix}/{CHOOSER}"):
        code += shell.compat(shell.quote(sys.executable))
    return code
