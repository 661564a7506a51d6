"""Repair with no model: try edit templates at suspicious statements, ordered by likelihood per cost."""

import ast
import heapq
import itertools
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property

from patchlab.errors import counted
from patchlab.repair.runtimes.interface import Proposal, Proposals, RepairTask
from patchlab.repair.runtimes.search import operators, structure, values
from patchlab.repair.runtimes.search.localisation import Site, localise
from patchlab.repair.runtimes.search.nearby_code import NearbyCode
from patchlab.repair.runtimes.search.plausibility import Style, plainness, sameness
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
_GATHER_SECONDS = 10
_RESERVED_RUNS = 4  # Of the whole test command. The time for them is kept for proving an edit that has been found.
_OBSERVED_TESTS = 30


@dataclass(frozen=True, eq=False)
class _Candidate:
    site: Site
    change: Change
    weight: float

    @property
    def mode(self) -> str:
        return "cold" if self.site.passing is None else "warm"

    @cached_property
    def request(self) -> dict[str, str]:
        """The edit, as the probe takes it."""
        source = self.site.source
        if self.mode == "cold":
            return {"path": source.path, "source": source.changed(self.change), "old": ""}
        function = source.functions_around(self.site.node)[-1]
        return {"path": source.path, "source": source.alone(function, self.change), "old": source.alone(function)}

    @property
    def reason(self) -> str:
        source, change = self.site.source, self.change
        old, new = (" ".join(one.split()) for one in (source.text[change.start : change.end], change.text))
        return f'At {source.path}:{self.site.node.lineno}, "{old}" becomes "{new}" ({change.template}).'


def propose(task: RepairTask) -> Proposals:
    # Tests write files, in a trial as at any other time.
    with task.workspace.restored(), ExitStack() as stack:
        probe = Probe(task, stack)
        survey = probe.survey()
        sources = _sources(task, survey)
        sites = localise(task, sources, survey)
        suspects = [f"{one.source.path}:{one.node.lineno} ({one.suspicion:.3f})" for one in sites[:20]]
        task.evidence.note("localised", tests=len(survey), statements=len(sites), suspects=suspects)
        log.info("Trying edits at %s.", counted(len(sites), "statement"))
        ranked = _ranked(sites, task.issue + task.before.output[-_FAILURE_CHARACTERS:])
        candidates = (one for one in ranked if task.budget.seconds_left() and _compiles(one.request["source"]))
        for one in _screened(task, probe, candidates, Style(sources)) if survey else candidates:
            task.evidence.report.screened += not survey
            yield Proposal((one.site.source.edit(one.change),), one.reason, _time_limit(task, screened=bool(survey)))


def _screened(task: RepairTask, probe: Probe, candidates: Iterator[_Candidate], style: Style) -> Iterator[_Candidate]:
    """Those that pass, the best first."""
    while first := next((one for one in candidates if _passes(task, probe, one)), None):
        spare = task.budget.seconds_left() - _RESERVED_RUNS * task.before.seconds - _GATHER_SECONDS
        if spare <= 0:
            yield first
            continue
        deadline = task.budget.seconds + min(_GATHER_SECONDS, spare / 2)
        scores, untried = {first: _score(task, probe, first, style)}, []
        for one in candidates:
            # No measure is above 1, so a candidate is not worth a trial once its weight has fallen to the best score.
            best, source = max(scores.values()), one.site.source
            if one.weight <= best or task.budget.seconds > deadline:
                untried.append(one)
                break
            hope = one.weight * style.familiarity(source, one.change)
            if hope <= best or hope * plainness(source, one.change) <= best:
                untried.append(one)
            elif _passes(task, probe, one):
                scores[one] = _score(task, probe, one, style)
        yield from sorted(scores, key=scores.__getitem__, reverse=True)
        candidates = itertools.chain(untried, candidates)


def _passes(task: RepairTask, probe: Probe, one: _Candidate) -> bool:
    task.evidence.report.screened += 1
    return probe.passes(one.mode, one.request, one.site.passing or ())


def _score(task: RepairTask, probe: Probe, one: _Candidate, style: Style) -> float:
    tests, source = (one.site.passing or ())[:_OBSERVED_TESTS], one.site.source
    unedited = one.request | {"source": one.request["old"]}
    measures = {
        "weight": one.weight,
        "sameness": sameness(probe.behaviour(unedited, tests), probe.behaviour(one.request, tests)) if tests else 1,
        "familiarity": style.familiarity(source, one.change),
        "plainness": plainness(source, one.change),
    }
    task.evidence.note("passed_screening", reason=one.reason, **measures)
    return math.prod(measures.values())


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


def _ranked(sites: Sequence[Site], failure: str) -> Iterator[_Candidate]:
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
            yield _Candidate(site, change, -weight)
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
