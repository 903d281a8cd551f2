"""NVIDIA's forward-compatibility driver: where it can serve, and whether a node takes it.

`run` imports this package, so this file must stay quick to import.
"""

COMPAT = "compat"
"""The component's name."""
