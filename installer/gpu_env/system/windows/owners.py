"""Who owns a file. `run` imports this module, so it must stay quick to import."""

import os

_FILE, _OWNER = 1, 1  # SE_FILE_OBJECT and OWNER_SECURITY_INFORMATION
_OWN_TOKEN, _TOKEN_USER = -4, 1
_AS_ROOT = ("S-1-5-18", "S-1-5-32-544", "S-1-1-0")
"""The system, the administrators, and everyone, as on a drive that keeps no owners."""
_NOBODYS = ("all users", "default", "default user", "public")


def other_owner(path: str | os.PathLike[str]) -> str | None:
    """The owner, if that is neither this user nor an administrator."""
    import ctypes

    from gpu_env.system.windows import api

    owner, block, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint32()
    places = (ctypes.byref(owner), None, None, None, ctypes.byref(block))
    if status := api.call("GetNamedSecurityInfoW", os.fspath(path), _FILE, _OWNER, *places):
        raise ctypes.WinError(status)
    user = (ctypes.c_void_p * 32)()
    token = (_OWN_TOKEN, _TOKEN_USER, user, ctypes.sizeof(user), ctypes.byref(size))
    try:
        if not api.call("GetTokenInformation", *token):
            raise api.last_error()
        return None if _text(owner.value) in (_text(user[0]), *_AS_ROOT) else _name(owner.value)
    finally:
        api.call("LocalFree", block)


def _text(identifier: int | None) -> str:
    import ctypes

    from gpu_env.system.windows import api

    text = ctypes.c_wchar_p()
    api.call("ConvertSidToStringSidW", identifier, ctypes.byref(text))
    found = text.value or "nobody"
    api.call("LocalFree", ctypes.cast(text, ctypes.c_void_p))
    return found


def _name(identifier: int | None) -> str:
    import ctypes

    from gpu_env.system.windows import api

    name, domain = (ctypes.create_unicode_buffer(256) for _ in range(2))
    first, second, use = (ctypes.byref(ctypes.c_uint32(len(name))) for _ in range(3))
    api.call("LookupAccountSidW", None, identifier, name, first, domain, second, use)
    return name.value or _text(identifier)


def account() -> tuple[str, str, str] | None:
    home = os.path.expanduser("~")
    return os.environ.get("USERNAME", ""), os.path.basename(home), home


def is_a_persons_account(name: str) -> bool:
    homes = os.path.dirname(os.path.expanduser("~"))
    return name.isalnum() and name.lower() not in _NOBODYS and os.path.isdir(f"{homes}/{name}")
