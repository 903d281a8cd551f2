"""Who owns a file. `run` imports this module, so it must stay quick to import."""

import os

_FIRST_PERSON, _NOBODY = 1000, 65534


def other_owner(path: str | os.PathLike[str]) -> str | None:
    """The owner of a link or of its target, if that is neither this user nor root.

    As in git, root under sudo also counts as the user who called it.
    """
    own = {0, os.geteuid()}
    if os.geteuid() == 0 and os.environ.get("SUDO_UID", "").isdecimal():
        own.add(int(os.environ["SUDO_UID"]))
    for status in (os.lstat(path), os.stat(path)):
        if status.st_uid not in own:
            return _user_name(status.st_uid)
    return None


def _user_name(user: int) -> str:
    import pwd

    try:
        return pwd.getpwuid(user).pw_name
    except KeyError:
        return f"user {user}"


def account() -> tuple[str, str, str] | None:
    """This user's name, full name and home."""
    import pwd

    try:
        own = pwd.getpwuid(os.getuid())
    except KeyError:
        return None
    return own.pw_name, own.pw_gecos.partition(",")[0], own.pw_dir


def is_a_persons_account(name: str) -> bool:
    import pwd

    try:
        number = pwd.getpwnam(name).pw_uid
    except KeyError:
        return False
    return number >= _FIRST_PERSON and number != _NOBODY
