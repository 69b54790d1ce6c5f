"""One folder for each family of tools, with its flags, readers, analysis and views."""
