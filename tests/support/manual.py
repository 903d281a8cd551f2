"""The recipes of the manual, so that tests run the very text that readers copy."""

import re
from pathlib import Path


def code_block(page, word):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    (block,) = (block for block in re.findall(r"(?s)```\w+\n(.*?)```", text) if word in block)
    return block
