from depot.money import average_price, show_amount, split_evenly, with_tax


def test_tax():
    assert [with_tax(1000, kind) for kind in ("food", "books", "toys")] == [1070, 1050, 1200]


def test_splitting():
    assert split_evenly(11, 3) == [4, 4, 3]
    assert split_evenly(4, 2) == [2, 2]


def test_showing():
    assert [show_amount(cents) for cents in (1205, -150)] == ["12.05", "-1.50"]


def test_average():
    assert average_price([100, 200, 600]) == 300


def test_average_of_nothing():
    assert average_price([]) == 0
