"""Amounts, in cents."""

TAX_PERCENT = {"food": 7, "books": 5, "other": 20}


def with_tax(cents: int, kind: str) -> int:
    percent = TAX_PERCENT.get(kind, TAX_PERCENT["other"])
    return cents + (cents * percent + 50) // 100


def split_evenly(cents: int, people: int) -> list[int]:
    share, spare = divmod(cents, people)
    return [share + 1 if place < spare else share for place in range(people)]


def show_amount(cents: int) -> str:
    sign = "-" if cents < 0 else ""
    whole, rest = divmod(abs(cents), 100)
    return f"{sign}{whole}.{rest:02}"


def average_price(prices: list[int]) -> int:
    if not prices:
        return 0
    return sum(prices) // len(prices)
