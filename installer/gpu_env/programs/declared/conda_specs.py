"""conda's specs, which rattler reads and matches. It is large, so it is imported late."""

import re
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet

_MAX_LENGTH = 500


@dataclass(frozen=True)
class Spec:
    text: str
    name: str
    constraint: str
    """On the version, as conda writes it."""
    build: str
    channel: str

    @property
    def versions(self) -> SpecifierSet | None:
        """The constraint for pip, or None where pip's syntax cannot say it."""
        parts = [part for part in self.constraint.split(",") if part != "*"]
        try:
            return SpecifierSet(",".join(f"=={p}" if p[0].isdigit() else p for p in parts))
        except InvalidSpecifier:
            return None

    def allows(self, version: str) -> bool:
        from rattler import Version, VersionSpec

        return VersionSpec(self.constraint).matches(Version(version))

    def allows_release(self, cuda: str) -> bool:
        """A release has updates, such as cudatoolkit 11.3.1, and a spec may name one."""
        named = re.findall(rf"(?<![\d.]){re.escape(cuda)}(?:\.\d+)+", self.constraint)
        return any(map(self.allows, [cuda, f"{cuda}.999", *named]))


def spec_of(text: str) -> Spec:
    """Raises ValueError."""
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    if len(text) > _MAX_LENGTH:
        raise ValueError("it is too long")
    try:
        parsed = MatchSpec(text)
    except InvalidMatchSpecError:
        raise ValueError("it is no spec") from None
    name = parsed.name.normalized if parsed.name else None
    if not name:
        raise ValueError("it names no package")
    return Spec(
        text=re.sub(re.escape(name), name, text.strip(), flags=re.IGNORECASE),
        name=name,
        constraint=parsed.version or "*",
        build=parsed.build or "",
        channel=(parsed.channel.name if parsed.channel else None) or "",
    )
