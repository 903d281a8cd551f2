"""The few facts that diagnoses need from the file system, beside libraries."""

import os
import re
import shutil
from collections.abc import Mapping
from glob import escape, glob
from pathlib import Path

from gpu_env.doctor.diagnoses.evidence import Machine, Module, Tools
from gpu_env.host import kernel, pci
from gpu_env.programs.compilers import PIECES
from gpu_env.system.commands import find_program, run_program
from gpu_env.system.native import places
from gpu_env.toolchain.host_gcc import this_builder
from gpu_env.vendors.nvidia import driver_files, jetson

_CONTAINER_MARKS = (
    ".dockerenv",
    "run/.containerenv",
    ".singularity.d",
    "run/secrets/kubernetes.io",
)
_SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_NVCC_SECONDS = 10


def read_machine(*, has_zlib: bool, root: Path = Path("/")) -> Machine:
    devices = sorted(path for pattern in driver_files.DEVICES for path in root.glob(pattern))
    cards = [card for card in pci.cards(root) if card.vendor == pci.NVIDIA]
    release = kernel.read(root / "proc/sys/kernel/osrelease")
    has_kfd = os.path.exists(kfd := root / "dev/kfd")
    is_unloaded = cards and not kernel.module_version(root)
    return Machine(
        has_nvidia_card=bool(cards),
        in_container=any(os.path.exists(root / mark) for mark in _CONTAINER_MARKS),
        closed_devices=tuple(str(device) for device in devices if _is_closed(device)),
        has_zlib=has_zlib,
        is_wsl="microsoft" in release.lower() or os.path.exists(root / "dev/dxg"),
        shm_bytes=shutil.disk_usage(shm).total if os.path.isdir(shm := root / "dev/shm") else None,
        kernel=release,
        module=_module(root, release, cards) if is_unloaded else None,
        # Four bytes of attributes come before the value.
        secure_boot=kernel.read(root / _SECURE_BOOT).endswith("\x01"),
        is_jetson=jetson.is_old_release(kernel.read(root / "etc/nv_tegra_release")),
        has_kfd=has_kfd,
        kfd_is_closed=has_kfd and _is_closed(kfd),
    )


def _is_closed(device: Path) -> bool:
    return not os.access(device, os.R_OK | os.W_OK)


def _module(root: Path, release: str, cards: list[pci.Card]) -> Module:
    modules = kernel.read(root / "lib/modules" / release / "modules.dep")
    built = re.search(r"/nvidia(-current|-tesla[\w-]*|-open)?\.ko[.\w]*:", modules)
    return Module(
        is_built=bool(built) if modules else None,
        in_dkms=any((root / "var/lib/dkms").glob("nvidia*")),
        holder=next((card.driver for card in cards if card.driver), None),
    )


def read_tools(environ: Mapping[str, str]) -> Tools:
    """The nvcc that PyTorch's builds would take: CUDA_HOME's, or else the one on PATH."""
    home = environ.get("CUDA_HOME") or environ.get("CUDA_PATH")
    nvcc = find_program("nvcc", os.path.abspath(f"{home}/bin") if home else environ.get("PATH"))
    said = run_program([nvcc, "--version"], _NVCC_SECONDS).out if nvcc else ""
    release = re.search(r"release (\d{1,3}\.\d{1,3})", said)
    return Tools(this_builder(), nvcc, release[1]) if release else Tools(this_builder())


def toolkit_pieces(folder: str) -> frozenset[str]:
    """`folder` is a toolkit, a conda environment, or the `nvidia` folder that wheels share."""
    roots = [escape(places.contents(folder)) + rest for rest in ("", "/targets/*")]
    roots += [f"{escape(folder)}/*"] if folder.endswith("/nvidia") else []
    return frozenset(
        piece for piece, path in PIECES.items() if any(glob(f"{root}/{path}") for root in roots)
    )
