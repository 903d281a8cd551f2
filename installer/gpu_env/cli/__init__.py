"""The command line: thin commands, rendering and one error boundary."""
