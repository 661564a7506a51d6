import io

import pytest

from patchlab.mcp.answers import ANSWER_CHARACTERS, as_json, bounded, page

pytestmark = pytest.mark.pure


def test_long_lists_and_texts_are_cut_and_say_so():
    tests = [{"id": '"' * 5000, "message": "\x1b\udcff" * 5000}] * 5000
    answer = bounded({"tests": tests, "reason": "short"} | page(io.BytesIO(b"\0" * 10**6), "log", 0))
    assert len(as_json(answer).encode()) <= ANSWER_CHARACTERS
    assert len(answer["tests"]) + answer["tests_omitted"] == 5000
    assert answer["tests"][0]["message"].startswith("\\x1b\\xff") and answer["tests"][0]["id"].endswith(" [cut]")
    assert (answer["reason"], answer["log"]) == ("short", "\\x00" * answer["next_offset"])


def test_pages_add_up_to_the_text_and_the_default_is_its_end():
    text = "a" + "é€\n\t" * 20_000
    file, pages, offset = io.BytesIO(text.encode()), [], 0
    while offset is not None:
        answer = bounded(page(file, "patch", offset))
        pages.append(answer["patch"])
        offset = answer["next_offset"]
    assert len(pages) > 2 and "".join(pages) == text
    end = page(file, "log", None)
    assert end["offset"] > 0 and end["next_offset"] is None and end["log"].endswith(text[-100:])
    assert page(file, "log", 10**30)["log"] == ""
