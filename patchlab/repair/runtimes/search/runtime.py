"""Repair with no model: try edit templates at suspicious statements, ordered by likelihood per cost."""

import ast
import heapq
import itertools
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from patchlab.errors import counted
from patchlab.repair.runtimes.interface import Proposal, Proposals, RepairTask
from patchlab.repair.runtimes.search import operators, structure, values
from patchlab.repair.runtimes.search.localisation import Site, localise
from patchlab.repair.runtimes.search.nearby_code import NearbyCode
from patchlab.repair.runtimes.search.probe import Coverage, Probe
from patchlab.repair.runtimes.search.source import Change, Source, own_nodes
from patchlab.repair.workspace import FILE_BYTES

log = logging.getLogger(__name__)

TEMPLATES = (
    *(operators.operators, operators.conditions),
    *(values.constants, values.bounds, values.variables),
    *(structure.arguments, structure.calls, structure.statements, structure.guards),
)
_COLD_COST = 12  # About how many warm trials take as long as one that imports the project.
_FAILURE_CHARACTERS = 50_000


def propose(task: RepairTask) -> Proposals:
    # Tests write files, in a trial as at any other time.
    with task.workspace.restored(), ExitStack() as stack:
        probe = Probe(task, stack)
        survey = probe.survey()
        sites = localise(task, _sources(task, survey), survey)
        suspects = [f"{one.source.path}:{one.node.lineno} ({one.suspicion:.3f})" for one in sites[:20]]
        task.evidence.note("localised", tests=len(survey), statements=len(sites), suspects=suspects)
        log.info("Trying edits at %s.", counted(len(sites), "statement"))
        for site, change in _ranked(sites, task.issue + task.before.output[-_FAILURE_CHARACTERS:]):
            task.budget.seconds_left()
            source, functions = site.source, site.source.functions_around(site.node)
            warm = site.passing is not None
            text = source.alone(functions[-1], change) if warm else source.changed(change)
            if not _compiles(text):
                continue
            task.evidence.report.screened += 1
            edit = {"path": source.path, "source": text, "old": source.alone(functions[-1]) if warm else ""}
            if not survey or probe.passes("warm" if warm else "cold", edit, site.passing or ()):
                old, new = (" ".join(one.split()) for one in (source.text[change.start : change.end], change.text))
                reason = f'At {source.path}:{site.node.lineno}, "{old}" becomes "{new}" ({change.template}).'
                yield Proposal((source.edit(change),), reason, _time_limit(task, screened=bool(survey)))


def _time_limit(task: RepairTask, *, screened: bool) -> float:
    """If the original run failed early, its duration says little about a full run."""
    if screened:
        return task.job.test_timeout
    return task.job.hang_after + (0 if task.before.was_cut_short else 3 * task.before.seconds)


def _sources(task: RepairTask, survey: Sequence[Coverage]) -> list[Source]:
    workspace, sources = task.workspace, []
    paths = {path for one in survey if not (one.passed and one.id) for path in one.lines}
    for path in sorted((paths or {one.path for one in task.context}) & set(workspace.files())):
        editable = path.endswith(".py") and not workspace.is_test(path) and not workspace.is_runner(path)
        if editable and (workspace.root / path).stat().st_size <= FILE_BYTES:
            try:
                sources.append(Source(path, workspace.read(path)))
            except (SyntaxError, ValueError, RecursionError):
                log.warning("Passing over %s, which is not UTF-8 or cannot be parsed.", path)
    return sources


def _ranked(sites: Sequence[Site], failure: str) -> Iterator[tuple[Site, Change]]:
    """Generates each site's edits lazily."""
    near = {source: NearbyCode(source, failure) for source in {site.source for site in sites}}
    order = itertools.count()
    queue: list[tuple[float, int, Site, Change | None]] = [
        (-site.suspicion / (_COLD_COST if site.passing is None else 1), next(order), site, None) for site in sites
    ]
    heapq.heapify(queue)
    while queue:
        weight, _, site, change = heapq.heappop(queue)
        if change:
            yield site, change
            continue
        for one in changes_at(site.node, near[site.source]):
            heapq.heappush(queue, (weight * one.prior, next(order), site, one))


def changes_at(statement: ast.AST, near: NearbyCode) -> list[Change]:
    found, text = dict[tuple[int, int, str], Change](), near.source.text
    made = (
        replace(one, prior=one.prior * near.relevance(node))
        for node in own_nodes(statement)
        for template in TEMPLATES
        for one in template(node, near)
    )
    for one in sorted(made, key=lambda one: -one.prior):
        if one.prior and one.text != text[one.start : one.end]:
            found.setdefault((one.start, one.end, one.text), one)
    return [*found.values()]


def _compiles(text: str) -> bool:
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return bool(ast.parse(text))
    return False
