"""Slow, obvious readers of well-formed reports. They share no code with ours."""
