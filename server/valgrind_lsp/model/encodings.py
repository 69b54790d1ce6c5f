"""Recognise the encodings that no reader of ours takes, so that a refusal can name them."""

import re

# Without a byte-order mark, the zeros around ASCII letters tell. UTF-32's mark starts as UTF-16's.
_STARTS = {
    "UTF-32": re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff|(?:[\t-~]\0\0\0){2}|(?:\0\0\0[\t-~]){2}"),
    "UTF-16": re.compile(rb"\xff\xfe|\xfe\xff|(?:[\t-~]\0){3}|(?:\0[\t-~]){3}"),
}


def encoding_complaint(start: bytes) -> str | None:
    """What to say after "it is", if a file that starts with these bytes is UTF-16 or UTF-32."""
    for name, pattern in _STARTS.items():
        if pattern.match(start):
            return f"encoded as {name}. Save it as UTF-8"
    return None
