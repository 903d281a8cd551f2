"""Scripts that we write, from the files in a `templates` folder."""

import re
from pathlib import Path


def fill(module: str, name: str, /, **values: str) -> str:
    """The text of a template beside the file `module`, with a value for each `@NAME@`."""
    text = (Path(module).with_name("templates") / name).read_text(encoding="utf-8")
    # One pass, so that a path which holds a placeholder stays as it is.
    return re.sub("@([A-Z_]+)@", lambda match: values[match[1]], text)
