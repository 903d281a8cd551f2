"""What the releases of CUDA that have no kind compile for. conda projects pin them too."""

from gpu_env.model.versions import major

_OF_9 = ("3.0", "3.5", "3.7", "5.0", "6.0", "7.0")
_OF_11 = ("3.5", "3.7", "5.0", "6.0", "7.0", "7.5", "8.0")
WITHOUT_A_KIND = {
    "9.0": _OF_9,
    "10.0": (*_OF_9, "7.5"),
    "11.0": _OF_11,
    "11.1": (*_OF_11, "8.6"),
    "12.0": ("5.0", "6.0", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0"),
}
OLDEST_MAJOR = min(map(major, WITHOUT_A_KIND))
