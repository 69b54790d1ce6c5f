"""What keeps a save from changing the user's files."""
