"""One module a tool, named as the user names it. Each has a `TOOL`; see `common/tool.py`."""
