"""What is on the shelves."""


class Stock:
    def __init__(self, counts: dict[str, int]) -> None:
        self.counts = dict(counts)
        self.reserved: dict[str, int] = {}

    def available(self, item: str) -> int:
        return self.counts.get(item, 0) - self.reserved.get(item, 0)

    def reserve(self, item: str, count: int) -> bool:
        if count > self.available(item):
            return False
        self.reserved[item] = self.reserved.get(item, 0) + count
        return True

    def ship(self, item: str) -> int:
        count = self.reserved.pop(item, 0)
        self.counts[item] -= count
        return count

    def fullest(self, most: int) -> list[str]:
        return sorted(self.counts, key=self.available, reverse=True)[:most]

    def can_fill(self, order: dict[str, int]) -> bool:
        return all(self.available(item) >= count for item, count in order.items())
