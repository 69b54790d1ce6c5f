"""Model to model: which line is to blame, what merges, what a profile says."""
