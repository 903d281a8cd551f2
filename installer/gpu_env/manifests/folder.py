"""Where the manifests that come with gpu-env lie."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_IN_WHEEL = _PACKAGE / "data" / "manifests"

SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parents[1] / "manifests"
DRIVER_TABLE = SHIPPED / "drivers.toml"
