"""OpenMP under libgomp: races that helgrind can trust, and where the threads spend their time."""
