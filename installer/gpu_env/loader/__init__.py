"""Reading programs, and working out what the dynamic loader would do with them."""
