"""How an operation reports its progress."""

from collections.abc import Sequence

from gpu_env.model.finding import Finding
from gpu_env.model.plan import Wheel


class Reporter:
    """Override the methods that you need: these do nothing. They may be called from any thread."""

    def note(self, text: str) -> None:
        """A step that the user may want to follow."""

    def warn(self, text: str) -> None:
        """Something that the user should know, although the work goes on."""

    def expect_wheels(self, wheels: Sequence[Wheel]) -> None:
        """These wheels are about to be fetched. Those already in the store are left out."""

    def progress(self, wheel: Wheel, done: int) -> None:
        """`done` of the wheel's bytes have arrived."""

    def finished(self, wheel: Wheel, how: str) -> None:
        """The wheel is verified and in place."""

    def checked(self, findings: Sequence[Finding]) -> None:
        """These checks ran on the way, and are no part of the operation's result."""
