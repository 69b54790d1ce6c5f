"""What every view is made of: Markdown, rows of a tree, hints on a file, parts of a page."""
