"""How a Jetson shows: by its driver's version, or by its GPU's name."""

import re

DRIVER = re.compile(r"(3[0-9]|540)\.[0-9]\.[0-9]")
GPU = re.compile(r"(?i)nvgpu|\b(orin|xavier|tegra)\b")
