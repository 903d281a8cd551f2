"""One module per command. Each defines `command`, and imports its workflow when it runs."""
