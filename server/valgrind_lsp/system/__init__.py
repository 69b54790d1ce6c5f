"""Processes, the sandbox, binaries and the cache: all that we ask of the operating system."""
