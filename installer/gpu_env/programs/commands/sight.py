"""What following a command line has shown."""

import os
from dataclasses import dataclass, field
from itertools import dropwhile, product

from gpu_env.model.prefix_paths import is_path
from gpu_env.programs.commands.installers import Installer
from gpu_env.system.native import places


@dataclass
class Sight:
    folder: str
    """The program's working folder."""
    environ: dict[str, str]
    """The program's variables."""
    unread: int
    """How many last words of the command line had no part in this. -1 if even its end had."""
    paths: list[str] = field(default_factory=list)
    """The files and folders to inspect."""
    title: str = "program"
    """The path to name an environment after."""
    managed: list[str] | None = None
    """The package folders that a manager such as uv has named."""
    unseen: str | None = None
    """Why `paths` may not be all that runs."""
    opaque: str | None = None
    """The program, where it may start or load others that the line does not show."""
    arguments: list[str] = field(default_factory=list)
    """Those of the last program that was reached."""
    script: str | None = None
    """The first script that was passed on the way."""
    installer: Installer | None = None
    """The program, where it is pip or its like. `paths` are then those that it installs for."""
    is_local: bool = False
    """Whether the working folder had a part in this."""
    is_remote: bool = False
    is_missing: bool = False
    is_withheld: bool = False
    """Whether a dry run has kept a manager from being asked."""
    is_lasting: bool = True
    """False where the same command may start something else, although no file has changed."""
    reset: tuple[str, list[str]] | None = None
    """The last launcher that would undo our variables, and the command that it starts."""
    watched: list[str] = field(default_factory=list)
    """The files that this rests on, whether or not they exist."""

    def absolute(self, path: str) -> str:
        return os.path.join(self.folder, path)

    def read_first(self, words: list[str]) -> None:
        """Note that the command line counts up to the first of these, which are its last words."""
        self.unread = min(self.unread, len(words) - 1)

    def read_operand(self) -> str | None:
        """The first of the arguments that is no option, such as an interpreter's script."""
        rest = list(dropwhile(lambda word: word.startswith("-"), self.arguments))
        self.is_local = True
        self.read_first(rest)
        return rest[0] if rest else None

    def find(self, name: str) -> str | None:
        """The file that a command's name leads to."""
        folders = os.get_exec_path(self.environ) + (["."] if self.is_remote else [])
        for folder, file in product([""] if is_path(name) else folders, places.spellings(name)):
            path = self.absolute(os.path.join(folder, file))
            self.watched.append(path)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                tidy = os.path.normpath(path)  # Wrong where `..` follows a link.
                return tidy if os.path.realpath(tidy) == os.path.realpath(path) else path
        return None
