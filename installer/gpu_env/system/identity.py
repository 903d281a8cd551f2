"""The names that this user, other users and this machine go by."""

import os
import re
import socket
from dataclasses import dataclass

from gpu_env.system.native import owners

_USER_VARIABLES = ("USER", "LOGNAME", "SLURM_JOB_USER", "SUDO_USER")
_HOST_VARIABLES = ("HOSTNAME", "SLURMD_NODENAME", "SLURM_SUBMIT_HOST")
_PART_OF_A_NAME = re.compile(r"[^\W\d_]{3,}")


@dataclass(frozen=True)
class Identity:
    names: frozenset[str]
    homes: frozenset[str]
    hosts: frozenset[str]


def read_identity() -> Identity:
    names = {os.environ.get(variable, "") for variable in _USER_VARIABLES}
    homes = {os.environ.get("HOME", "")}
    if account := owners.account():
        name, full_name, home = account
        names |= {name, full_name, *_PART_OF_A_NAME.findall(full_name)}
        homes.add(home)
    homes |= {os.path.realpath(home) for home in homes if home}
    hosts = {socket.gethostname(), *(os.environ.get(variable, "") for variable in _HOST_VARIABLES)}
    hosts |= {host.partition(".")[0] for host in hosts}
    return Identity(frozenset(names), frozenset(homes), frozenset(hosts))
