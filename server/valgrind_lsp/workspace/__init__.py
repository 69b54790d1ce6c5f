"""A folder of the user's: its configuration, its remembered answers, whose code is whose."""
