"""The GPUs that AMD's compute driver lists."""

import re
from pathlib import Path

from gpu_env.host.kernel import read

_NODES = "sys/class/kfd/kfd/topology/nodes"


def archs(root: Path) -> tuple[str, ...]:
    """Such as "gfx90a", which the kernel writes as 90010. A processor's node has 0."""
    texts = (read(path) for path in sorted((root / _NODES).glob("*/properties")))
    found = (re.findall(r"(?m)^gfx_target_version (\d{5,6})$", text) for text in texts)
    numbers = (int(version) for versions in found for version in versions)
    return tuple(f"gfx{n // 10000}{n // 100 % 100:x}{n % 100:x}" for n in numbers)


def name_for(arch: str) -> str:
    return f"AMD GPU ({arch})"
