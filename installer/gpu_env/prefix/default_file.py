"""The file in which a home names its default. `run` reads it, so it is plain text."""

from gpu_env.model.errors import InputError, our_command

_HEAD = "gpu-env default 1"
_LIMIT = 8192


def path_in(home: str) -> str:
    return f"{home}/default"


def text_for(reference: str) -> str:
    return f"{_HEAD}\n{reference}\n"


def read(home: str) -> str | None:
    """A name or a prefix. None where no default is set."""
    try:
        with open(path_in(home), encoding="utf-8-sig", errors="surrogateescape") as file:
            head, _, reference = file.read(_LIMIT).partition("\n")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        cause = error.strerror or str(error)
    else:
        reference = reference.strip("\n")
        if head == _HEAD and reference and reference.isprintable():
            return reference
        cause = "it is damaged, or a newer gpu-env wrote it"
    hint = our_command("default", "--unset", when="name an environment with --env; its owner can")
    raise InputError(f"cannot read the default in {path_in(home)}", cause=cause, hint=hint)
