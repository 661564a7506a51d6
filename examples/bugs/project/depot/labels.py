"""What is printed on a parcel, and read back from it."""


def tidy_code(code: str) -> str:
    return code.strip().upper()


def shorten(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    return text[: width - 1] + "~"


def read_fields(lines: list[str]) -> dict[str, str]:
    fields = {}
    for line in lines:
        if line.startswith("#"):
            continue
        name, _, value = line.partition("=")
        fields[name] = value
    return fields


def read_weight(text: str) -> float | None:
    try:
        return float(text.removesuffix("kg"))
    except ValueError:
        return None


def pages_of(labels: list[str], size: int) -> list[list[str]]:
    pages, start = [], 0
    while start < len(labels):
        pages.append(labels[start : start + size])
        start += size
    return pages
