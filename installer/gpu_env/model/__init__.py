"""Frozen records and errors. This file imports nothing, so that `gpu-env run` starts fast."""
