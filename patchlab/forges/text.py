"""Strangers' text, on its way from a forge or to one."""

import re

_TERMINAL_CODES = re.compile(
    # gh writes the escape character of an answer as ^[.
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\^\[\[[0-9;]+m|(?:\x1b[]PX^_]|\x9d)[^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)"
)
# With the characters that reorder text, and those that a model reads but a person does not see.
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)


def plain(text: str) -> str:
    """Without terminal codes or control characters, and with Unix line ends."""
    return _CONTROLS.sub("", _TERMINAL_CODES.sub("", re.sub(r"\r\n?", "\n", text)))


def one_line(text: str) -> str:
    return " ".join(plain(text).split())
