from depot.stock import Stock


def test_reserving():
    stock = Stock({"nail": 5})
    assert [stock.reserve("nail", count) for count in (2, 3, 1)] == [True, True, False]


def test_shipping():
    counts = {"nail": 5}
    stock = Stock(counts)
    stock.reserve("nail", 2)
    assert (stock.ship("nail"), stock.available("nail"), counts) == (2, 3, {"nail": 5})


def test_fullest():
    assert Stock({"nail": 5, "bolt": 9, "nut": 1}).fullest(2) == ["bolt", "nail"]


def test_orders():
    stock = Stock({"nail": 5, "bolt": 1})
    assert stock.can_fill({"nail": 5})
    assert not stock.can_fill({"nail": 1, "bolt": 2})


def test_unknown_items():
    assert Stock({}).available("nail") == 0
