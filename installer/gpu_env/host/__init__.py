"""Finding out what this machine has: its driver, GPUs and system."""
