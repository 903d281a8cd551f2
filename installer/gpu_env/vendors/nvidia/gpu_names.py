"""The compute capability of a GPU, for sources that give only its name.

`tools/gpu_names` generates the table. The longest row that starts a name decides, so a name that
the table has never seen, such as a MIG slice's, follows its model.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpu_env.model.host import Gpu
from gpu_env.vendors.nvidia import jetson

TABLE = Path(__file__).with_name("gpu_names.txt")
UNDECIDED = "?"
"""For a name that covers several chips, such as "GeForce GT 730" or "RTX 6000"."""

# These come and go between drivers. `arch_of` in auto.sh reads names in the same way.
_IGNORED = ("nvidia", "geforce", "tesla")
_CUT = re.compile(r"([a-z0-9]*)(?:\.\.\.|…)$", re.IGNORECASE)
_BEFORE_THE_MODEL = re.compile(r"(?i)^.*?((?=\b(GeForce|Quadro|Tesla|[RG]TX))|\b[DH]GX )")
_RUN_TOGETHER = re.compile(r"(?i)\b([RG]TX)(?=[0-9])")
_LONGEST = 256
# Only the generations whose desktop and server GPUs all have one capability.
_GENERATIONS = {"volta": "7.0", "turing": "7.5", "ada lovelace": "8.9", "hopper": "9.0"}
_BRANDS = re.compile(r"(NVIDIA|Tesla|GeForce|Quadro|GRID|TITAN) (?!UNIX)", re.IGNORECASE)
_GB10 = "12.1"
_WITH_ARM_CPU = re.compile(r"\b(GH200L?|GB[23]00|GB10|DGX Spark)\b", re.IGNORECASE)


@functools.cache
def name_rows() -> dict[str, str]:
    """By a name's first words. A row comes before the longer ones that it starts."""
    lines = TABLE.read_text(encoding="utf-8").splitlines()
    rows = (line.split(" ", 1) for line in lines if not line.startswith("#"))
    return {key: arch for arch, key in rows}


def words_of(name: str) -> list[str]:
    return [word for word in re.findall("[a-z0-9]+", name.lower()) if word not in _IGNORED]


def look_up(rows: Mapping[str, str], words: Sequence[str]) -> str:
    starts = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    return next((rows[start] for start in starts if start in rows), UNDECIDED)


@functools.lru_cache(maxsize=256)
def arch_of(name: str) -> str | None:
    """A name that is cut short counts where its whole words decide, however it went on."""
    name, rows = name[:_LONGEST], name_rows()
    cut = _CUT.search(name)
    words = words_of(name[: cut.start()] if cut else name)
    archs = {look_up(rows, words)}
    if cut:
        start = " ".join([*words, cut[1].lower()])
        archs |= {arch for key, arch in rows.items() if key.startswith(start)}
    return archs.pop() if len(archs) == 1 and UNDECIDED not in archs else None


def gpu_named(name: str, generation: str = "") -> Gpu:
    """`generation` is the "Product Architecture" of `nvidia-smi -q`."""
    # People put a card's maker or a system before the model, and leave out its space.
    model = _RUN_TOGETHER.sub(r"\1 ", _BEFORE_THE_MODEL.sub("", name[:_LONGEST]))
    return Gpu(name, arch_of(name) or arch_of(model) or _GENERATIONS.get(generation.lower()))


def has_brand(name: str) -> bool:
    return bool(_BRANDS.match(name))


def has_arm_cpu(gpu: Gpu) -> bool:
    """Whether it exists only beside an Arm processor."""
    return bool(_WITH_ARM_CPU.search(gpu.name)) or gpu.arch == _GB10 or jetson.is_jetson(gpu)
