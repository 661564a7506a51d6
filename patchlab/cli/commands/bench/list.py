import click
import msgspec

from patchlab.bench.reports import marks_of
from patchlab.bench.runs import runs_of
from patchlab.bench.scores import score
from patchlab.bench.suite import Suite
from patchlab.cli.arguments import json_option, patchlab_command, refuse_together
from patchlab.cli.bench_flags import suite_argument
from patchlab.cli.bench_runs import answer_scores
from patchlab.cli.output import answer_json, answer_table, say


@patchlab_command()
@suite_argument
@click.option("--rejected", is_flag=True, help="List the commits that made no task, and why.")
@click.option("--runs", is_flag=True, help="List the runs.")
@json_option
def command(suite: Suite, rejected: bool, runs: bool, as_json: bool) -> None:
    """List the tasks in DIR, newest first."""
    refuse_together({"--rejected": rejected}, {"--runs": runs})
    if runs:
        scores = [score(one.run, marks_of(one)) for one in runs_of(suite)]
        found: list[dict[str, object]] = msgspec.to_builtins(scores)
    elif rejected:
        commits = suite.ledger().rejected.items()
        found = [{"commit": commit, "title": one.title, "reason": one.reason} for commit, one in commits]
        headings = ["COMMIT", "TITLE", "REASON"]
        rows = [[commit[:10], one.title[:40], one.reason] for commit, one in commits]
    else:
        found = [
            {name: getattr(one.task, name) for name in ("id", "title", "commit", "date")}
            | {name: len(getattr(one.task, name)) for name in ("fail_to_pass", "pass_to_pass", "flaky")}
            for one in suite.bundles(suite.ids(), {})
        ]
        found.sort(key=lambda one: str(one["date"]), reverse=True)
        headings = ["TASK", "DATE", "TO MEND", "TO KEEP", "TITLE"]
        rows = [
            [
                str(one["id"]),
                str(one["date"])[:10],
                str(one["fail_to_pass"]),
                str(one["pass_to_pass"]),
                str(one["title"]),
            ]
            for one in found
        ]
    if as_json:
        answer_json(found)
    elif not found:
        say("There are none.")
    elif runs:
        answer_scores(scores)
    else:
        answer_table(headings, rows)
