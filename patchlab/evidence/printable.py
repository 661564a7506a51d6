"""Text from a sandbox, a repository or a model, made safe for a terminal."""


def escaped(text: str, keep: str = "") -> str:
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() or one in keep else _escape(one) for one in text)


def _escape(character: str) -> str:
    # Python holds a byte that is not UTF-8 as one of these surrogates.
    return f"\\x{ord(character) - 0xDC00:02x}" if "\udc80" <= character <= "\udcff" else ascii(character)[1:-1]
