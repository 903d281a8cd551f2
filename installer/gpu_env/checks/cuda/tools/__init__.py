"""The checks of the toolkit's programs and static libraries."""

OF_TOOLS = {
    "disassembler": "tools",
    "sanitizer": "tools",
    "debugger": "debugger",
    "nsight": "nsight",
    "static": "static",
}
"""Each check, with the component that it proves."""
