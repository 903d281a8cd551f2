"""What each command does, as a short sequence of I/O and pure steps."""
