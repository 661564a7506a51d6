from datetime import date

from depot.calendar import delivery_day, is_working_day, merge_slots


def test_working_days():
    assert [is_working_day(date(2024, 3, day)) for day in (1, 2, 3, 4)] == [True, False, False, True]


def test_delivery():
    assert delivery_day(date(2024, 3, 1), 2) == date(2024, 3, 5)


def test_delivery_over_a_holiday():
    assert delivery_day(date(2024, 3, 1), 1, [date(2024, 3, 4)]) == date(2024, 3, 5)


def test_slots():
    assert merge_slots([(1, 3), (3, 5), (7, 8)]) == [(1, 5), (7, 8)]


def test_slots_in_any_order():
    assert merge_slots([(9, 10), (1, 6), (2, 3)]) == [(1, 6), (9, 10)]
