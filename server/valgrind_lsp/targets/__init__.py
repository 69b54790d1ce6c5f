"""What to run, and how to build it."""
