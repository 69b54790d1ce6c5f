"""Processes, their limits and their folders."""
