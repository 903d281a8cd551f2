"""What is said of fetched wheels: a line for each source once all are in, or a line for each."""

from collections import defaultdict

from gpu_env.model.plan import Wheel, count_packages
from gpu_env.model.wording import size


class Arrivals:
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._unsaid: dict[str, list[Wheel]] = defaultdict(list)

    def lines(self, wheel: Wheel, how: str, *, is_last: bool) -> list[str]:
        """What to print now that this wheel is in place."""
        if self._verbose:
            name = wheel.component if wheel.is_wheel else f"{wheel.component}: {wheel.name}"
            return [f"  {name} {wheel.version} ({size(wheel.size)}): {how}, verified"]
        self._unsaid[how].append(wheel)
        if not is_last:
            return []
        sources, self._unsaid = self._unsaid, defaultdict(list)
        return [f"  {count_packages(wheels)}: {way}, verified" for way, wheels in sources.items()]
