"""Showing the result of a verification."""

import shlex
import shutil
from collections.abc import Callable

from patchlab.api import views
from patchlab.api.verdict_text import TITLES, alike, remark, side_by_side
from patchlab.cli.output import say

_COLOURS = {"verified": "green", "fail_to_pass": "green", "regression": "red", "tampered": "red", "out_of_scope": "red"}
_MAX_LISTED = 10
_MAX_LINES = 60


def show_report(report: views.Verification, write: Callable[[str, str | None], None]) -> None:
    if report.sample:
        write("SAMPLE. Nothing was run: this shows what evidence looks like.", "yellow")
    counts = report.counts
    for kind in ("fail_to_pass", "regression", "still_failing", "flaky"):
        if tests := [test for test in report.tests if test.class_ == kind]:
            write(f"{TITLES[kind]}:", _COLOURS.get(kind, "yellow"))
        for test in tests[:_MAX_LISTED]:
            whose = "" if test.origin == "original" else f"; the {test.origin}'s test"
            write(f"  {test.id[:200]} ({test.before}, then {test.after}{whose})", None)
        if len(tests) > _MAX_LISTED:
            write(f"  and {len(tests) - _MAX_LISTED:,} more", None)
    _show_changed_tests(report, write)
    if counts:
        write(" ".join(f"{title}: {counts[kind]:,}." for kind, title in TITLES.items() if counts[kind]), None)
    for line in report.weakened[:_MAX_LISTED]:
        write(f"Weakened: {line}", "red")
    for fallback in report.fallbacks:
        write(f"Fallback: {fallback}", "yellow")
    for line in report.notes:
        write(f"Note: {line}", None)
    for one in report.diagnoses:
        write(f"Problem: {one.message} {one.next_step}", "yellow")
    said = report.verdict == "inconclusive"
    write(report.verdict if said else f"{report.verdict}: {report.reason}", _COLOURS.get(report.verdict, "yellow"))
    say(f"Report: {report.report}")
    if report.replay_command:
        say(f"Replay: {report.replay_command}")
    if (waiting := [one.id for one in report.unaccepted]) and report.replay_command:
        flags = (
            [f"--accept={name}" for name in dict.fromkeys(waiting)] if len(waiting) <= _MAX_LISTED else ["--accept=*"]
        )
        say(f"If these changes to tests are meant: {report.replay_command} {shlex.join(flags)}")


def _show_changed_tests(report: views.Verification, write: Callable[[str, str | None], None]) -> None:
    groups = alike(report.changed_tests)
    if groups:
        write("Changed tests:", "yellow")
    for group in groups[:_MAX_LISTED]:
        for change in group[:_MAX_LISTED]:
            write(f"  {change.id[:200]} ({remark(change)})", None)
        if len(group) > _MAX_LISTED:
            write(f"  and {len(group) - _MAX_LISTED:,} more", None)
        lines = [*side_by_side(group[0], shutil.get_terminal_size((120, 0)).columns - 4)]
        for line in lines[:_MAX_LINES] + ["The report has the rest."] * (len(lines) > _MAX_LINES):
            write(f"    {line}", None)
    if rest := sum(map(len, groups[_MAX_LISTED:])):
        write(f"  and {rest:,} more, which the report shows", None)
