"""Source text: its lines, its syntax, and how lines move between two versions."""
