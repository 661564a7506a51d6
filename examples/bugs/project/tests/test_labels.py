from depot.labels import pages_of, read_fields, read_weight, shorten, tidy_code


def test_codes():
    assert tidy_code(" ab1 ") == "AB1"


def test_shortening():
    assert [shorten(text, 4) for text in ("door", "window")] == ["door", "win~"]


def test_fields():
    assert read_fields(["to=York", "# fragile", "note=a=b"]) == {"to": "York", "note": "a=b"}


def test_weights():
    assert [read_weight(text) for text in ("2.5kg", "heavy")] == [2.5, None]


def test_pages():
    assert pages_of(["a", "b", "c"], 2) == [["a", "b"], ["c"]]
