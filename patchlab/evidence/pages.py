"""A report as HTML, Markdown and JUnit XML, and the index of all reports."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import jinja2

from patchlab.evidence import columns
from patchlab.evidence.report import TITLES, ChangedTest, Class, Report, Summary, Test
from patchlab.records.storage import replacing

PAGES = ("report.html", "report.md", "junit.xml")

_TEMPLATES = Path(__file__).with_name("templates")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# Control codes, which XML forbids; bytes that were not UTF-8; and bidirectional overrides.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def write_pages(report: Report, folder: Path) -> None:
    groups = _groups(report)
    for name in PAGES:
        write_page(folder / name, report=report, groups=groups)


def as_markdown(report: Report) -> str:
    template = _templates(_TEMPLATES).get_template("report.md")
    return _printable(template.render(titles=TITLES, report=report, groups=_groups(report)))


def as_html(report: Report) -> str:
    """Only the page's body. `report_style` has the rules for it."""
    template = _templates(_TEMPLATES).get_template("report.html")
    return _printable(template.render(titles=TITLES, report=report, groups=_groups(report), layout="body.html"))


def report_style() -> str:
    return (_TEMPLATES / "report.css").read_text()


def write_index(summaries: Sequence[Summary], path: Path) -> None:
    write_page(path, summaries=summaries)


def write_page(path: Path, templates: Path = _TEMPLATES, template: str = "", /, **values: object) -> None:
    """Fill in the template, which by default has the page's name."""
    with replacing(path) as file:
        pieces = _templates(templates).get_template(template or path.name).stream(titles=TITLES, **values)
        pieces.enable_buffering(1000)
        file.writelines(_printable(piece).encode() for piece in pieces)


def _groups(report: Report) -> dict[Class, list[Test]]:
    groups: dict[Class, list[Test]] = {kind: [] for kind in get_args(Class)}
    for test in report.tests:
        groups[test.class_].append(test)
    return {kind: tests for kind, tests in groups.items() if tests}


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


@functools.cache
def _templates(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, _TEMPLATES]),
        autoescape=jinja2.select_autoescape(["html", "xml"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": _code, "prose": _prose, "plain": _plain, "diff_lines": _diff_lines}
    environment.filters |= {"alike": columns.alike, "remark": columns.remark, "rows": columns.rows, "fenced": _fenced}
    return environment


def _plain(text: str) -> str:
    return _COLOURS.sub("", text)


def _code(text: str) -> str:
    """A Markdown code span that is safe in a table."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    inside = " ".join(text.split())[:300].replace("\\|", "\\ |").replace("|", "\\|")
    return f"{fence} {inside} {fence}" if "`" in inside else f"{fence}{inside}{fence}"


def _fenced(change: ChangedTest) -> str:
    """A Markdown code block with the old and the new test."""
    text = "\n".join(columns.side_by_side(change, 120))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}" if text else ""


def _prose(text: str) -> str:
    """Markdown that makes no markup, link or mention."""
    escaped = re.sub(r"([\\`*_\[\]<>&|~$!#])", r"\\\1", " ".join(text.split())[:1000])
    return re.sub(r"(@|#|:(?=//)|www(?=\.))", "\\1&#8203;", escaped)


def _diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    kinds, in_hunk = {"+": "added", "-": "removed", "@": "hunk"}, False
    for line in diff.removesuffix("\n").split("\n"):
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
        yield kinds.get(line[:1], "") if in_hunk else "file", line
