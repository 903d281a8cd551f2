"""What the dynamic loader, glibc's or Windows', would do with a program."""
