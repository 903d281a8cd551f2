"""Unpacked wheels, verified, read-only and addressed by payload digest."""
