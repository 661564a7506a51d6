from depot.routes import fare, fewest_hops, fits_van, return_fare

ROADS = {"a": ["b", "c"], "b": ["a", "e"], "c": ["d"], "d": ["e"]}


def test_hops():
    assert [fewest_hops(ROADS, "a", goal) for goal in "abe"] == [0, 1, 2]


def test_no_road():
    assert fewest_hops(ROADS, "a", "z") is None


def test_fares():
    assert fare(100, 2) == 530


def test_return_fares():
    assert return_fare(100, 2) == 1030


def test_vans():
    assert [fits_van(*size) for size in ((100, 280), (280, 100), (200, 200))] == [True, True, False]
