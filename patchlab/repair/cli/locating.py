"""`locate` and `eval-retrieval`. They only read, so they need no sandbox."""

from pathlib import Path

import click

from patchlab.repair.cli import flags
from patchlab.repair.job import Job
from patchlab.repair.retrieval.corpus import read_corpus
from patchlab.repair.retrieval.evaluation import evaluate, read_fixes
from patchlab.repair.retrieval.history import History
from patchlab.repair.retrieval.providers import PROVIDERS, rank
from patchlab.repair.retrieval.query import parse_query
from patchlab.repair.terminal import say, say_json
from patchlab.repair.workspace import Workspace


@click.command()
@flags.issue
@flags.repo
@click.option("--top", type=click.IntRange(1), default=10, metavar="K", help="How many files (10).")
@click.option("--provider", type=flags.PROVIDER, default=Job().provider, show_default=True)
@flags.code
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def locate(
    issue: str | None, issue_file: Path | None, repo: Path, top: int, provider: str, code: tuple[str, ...]
) -> None:
    """List the files that an issue is likeliest to be about, as JSON."""
    query, workspace = parse_query(flags.issue_from(issue, issue_file)), Workspace(repo, code)
    ranked = rank(provider, query, read_corpus(workspace), History(workspace), top)
    say_json([{"path": one.path, "score": round(score, 4)} for one, score in ranked.items()])


@click.command()
@click.argument("instances", type=flags.PATH)
@click.option("--repo", type=flags.PATH, multiple=True, default=["."], metavar="DIR", help="A clone of each project.")
@click.option("--provider", type=flags.PROVIDER, multiple=True, default=[*PROVIDERS], help="The default is all.")
@flags.code
@flags.as_json
def eval_retrieval(
    instances: Path, repo: tuple[Path, ...], provider: tuple[str, ...], code: tuple[str, ...], as_json: bool
) -> None:
    """Compare the providers on past fixes, given as SWE-bench instances."""
    figures = evaluate(read_fixes(instances), [Workspace(one, code) for one in repo], provider)
    if as_json:
        return say_json(figures)
    say("Provider  Fixes  First  Top 5   MRR")
    return say(*(f"{f.provider:8} {f.fixes:6} {f.first:6.1%} {f.top_5:6.1%} {f.reciprocal_rank:5.2f}" for f in figures))
