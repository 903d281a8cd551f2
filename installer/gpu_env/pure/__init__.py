"""Decisions with no I/O: data in, data out."""
