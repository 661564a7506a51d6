"""The review of one revision. The page has its first files, and its script fetches the others as they come near."""

import itertools
from collections.abc import Sequence
from pathlib import PurePosixPath

from starlette.responses import Response

from patchlab.api.review import Review, ReviewedFile, review_changed
from patchlab.errors import PatchlabError
from patchlab.web.calls import Call
from patchlab.web.diffs import PORTION, portion_of
from patchlab.web.file_tree import trees_of

_SMALL_FILES, _SMALL_LINES, _FIRST_FILES = 30, 1200, 8
_IMAGE_BYTES = 2**24
_IMAGES = {".jpg": "jpeg", ".ico": "x-icon", **{f".{one}": one for one in ("png", "jpeg", "gif", "webp", "avif")}}


def page(call: Call) -> Response:
    review = call.lab.review(revision=call.number("revision"), since=call.number("since"))
    call.site.reviews.append(review)
    first = _first_files(review.files)
    pairs = zip(first, review.hunks(first) if first else (), strict=True)
    return call.page(
        "review.html",
        **_values(call, review),
        details=call.lab.inspect(fetch=False),
        history=call.lab.history()[::-1],
        trees=trees_of(review.files),
        portions={n: portion_of(review.files[n], hunks, 0, split=_is_split(call)) for n, hunks in pairs},
        last_seen=call.lab.comments.look_at(review.revision),
        drafts=call.lab.comments.drafts(),
    )


def portion(call: Call) -> Response:
    review, start = shown_review(call), call.number("start") or 0
    number = call.required_number("file", len(review.files))
    found = portion_of(review.files[number], review.hunks([number])[0], start, split=_is_split(call))
    return call.part("parts/portion.html", **_values(call, review), portion=found)


def image(call: Call) -> Response:
    review = shown_review(call)
    file = review.files[call.required_number("file", len(review.files))]
    kind = _image_kind(file)
    if not kind or not (content := review.content(file.number, "old" if call.word("old") else "new", _IMAGE_BYTES)):
        raise PatchlabError("unknown_image", "That is no image, or is too large to show.", "Apply it, and open it.")
    return Response(content, media_type=f"image/{kind}")


def news(call: Call) -> Response:
    review = shown_review(call)
    return call.part("parts/news.html", **_values(call, review), is_outdated=review.is_outdated())


def shown_review(call: Call) -> Review:
    """The one that the page has. Files are known by their numbers in it."""
    revision, since, token = call.required_number("revision"), call.number("since"), call.text("token")
    lab_id = call.request.path_params["lab"]
    for review in [*call.site.reviews]:
        if (review.lab.id, review.revision, review.since, review.token) == (lab_id, revision, since, token):
            return review
    if (review := call.lab.review(revision=revision, since=since)).token != token:
        raise review_changed()
    call.site.reviews.append(review)
    return review


def _first_files(files: Sequence[ReviewedFile]) -> range:
    """All of a small review, so that the browser's search finds everything. Of a large one, the first screens."""
    sizes = [min(sum(one.lines or ()), PORTION) for one in files[: _SMALL_FILES + 1]]
    if len(sizes) <= _SMALL_FILES and sum(sizes) <= _SMALL_LINES:
        return range(len(sizes))
    return range(sum(total <= PORTION for total in itertools.accumulate(sizes[:_FIRST_FILES])))


def _values(call: Call, review: Review) -> dict[str, object]:
    query = {"revision": review.revision, "token": review.token, "view": "split" if _is_split(call) else "unified"}
    query |= {} if review.since is None else {"since": review.since}
    base = f"/labs/{review.lab.id}"
    return {"review": review, "split": _is_split(call), "base": base, "query": query, "image_kind": _image_kind}


def _is_split(call: Call) -> bool:
    """The page's script keeps the last choice in a cookie."""
    return (call.word("view") or call.request.cookies.get("view")) == "split"


def _image_kind(file: ReviewedFile) -> str | None:
    """An SVG can hold a script, and is shown as the text that it is."""
    return _IMAGES.get(PurePosixPath(file.path).suffix.lower())


ROUTES = [
    ("GET", "/labs/{lab}/review", page),
    ("GET", "/labs/{lab}/review/portion", portion),
    ("GET", "/labs/{lab}/review/image", image),
    ("GET", "/labs/{lab}/review/news", news),
]
