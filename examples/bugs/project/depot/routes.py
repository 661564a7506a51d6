"""Getting from one depot to another."""

from collections import deque


def fewest_hops(roads: dict[str, list[str]], origin: str, goal: str) -> int | None:
    queue, seen = deque([(origin, 0)]), {origin}
    while queue:
        town, hops = queue.popleft()
        if town == goal:
            return hops
        for neighbour in roads.get(town, []):
            if neighbour not in seen:
                seen.add(neighbour)
                queue.append((neighbour, hops + 1))
    return None


def fare(distance: int, weight: int) -> int:
    return 300 + 2 * distance + 15 * weight


def return_fare(distance: int, weight: int) -> int:
    return fare(distance, weight) + fare(distance, 0)


def fits_van(length: int, width: int) -> bool:
    longer, shorter = max(length, width), min(length, width)
    return longer <= 300 and shorter <= 150
