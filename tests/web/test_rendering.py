"""Diffs and terminal output, as the pages have them."""

import difflib
import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patchlab.api import views
from patchlab.api.review import ReviewedFile
from patchlab.api.text import escaped
from patchlab.web import diffs
from patchlab.web.highlighting import highlighted
from patchlab.web.screens import Screen

pytestmark = pytest.mark.pure
LINES = st.lists(
    st.sampled_from(["a", "", "@@ -1 +1 @@", "\\ b", "+<i>", '"""', "x = 1\r", "\ufeff#", "\x0c", "\u2028"])
)


def text_of(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(LINES, LINES, st.booleans())
def test_the_portions_of_a_diff_have_each_line_once_with_its_number(old, new, split):
    patch = "".join([*difflib.unified_diff([f"{one}\n" for one in old], [f"{one}\n" for one in new], n=99)][2:])
    file = ReviewedFile(0, "/r", "a.py", "a.py", "modified", None, None, False)
    hunk = views.Hunk("id", "/r", "a.py", "a.py", "text", None, "100644", "100644", patch)
    rows, start = [], 0
    with pytest.MonkeyPatch.context() as change:
        change.setattr(diffs, "PORTION", 3)
        while start is not None:
            portion = diffs.portion_of(file, [hunk], start, split=split)
            rows, start = rows + [row for row in portion.rows if isinstance(row, tuple)], portion.next
    for side, place, lines in (("old", 0, old), ("new", -1, new)):
        found = [(number, text_of(row[place].html)) for row in rows if (number := getattr(row[place], side, None))]
        assert found == ([*enumerate(map(escaped, lines), 1)] if patch else [])


def test_a_very_long_line_says_how_much_is_not_shown():
    (line,) = highlighted("a.js", [("x" * 20_005, None)])
    assert text_of(line) == "x" * 20_000 + "and 5 more characters"


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (b"one\ntwo\r\n10%\r99%", ["one", "two", "99%"]),
        (b"old\r\nkept\x1b[1;1H\x1b[2Knew", ["new", "kept"]),
        (b"\x1b[>4;2m\x1b[?u\x1b[<u\x1b[?2026$p\x1b[4:3m\x1bP+q54\x1b\\\x1b]0;title\x07text", ["text"]),
        (b"\x1b[1;2;3;4A\nafter \xff", ["", "after \ufffd"]),
        (b"".join(b"%d\n" % number for number in range(100)), [*map(str, range(100))]),
    ],
)
def test_output_is_drawn_as_on_a_terminal(printed, shown):
    screen = Screen([printed])
    while screen.is_following:
        pass
    assert ["".join(text for _, text in line) for line in screen.lines()] == shown
