"""How suspicious each statement is, from the tests that run it, the traceback, and what retrieval found."""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from patchlab.repair.retrieval.signals import ends_alike
from patchlab.repair.runtimes.interface import RepairTask
from patchlab.repair.runtimes.search.probe import Coverage
from patchlab.repair.runtimes.search.source import Function, Source, Statement, names_in


@dataclass(frozen=True)
class Site:
    source: Source
    node: Statement
    suspicion: float
    passing: Sequence[Coverage] | None  # The passing tests that run it. None if it runs at import time.


def localise(task: RepairTask, sources: Sequence[Source], survey: Sequence[Coverage]) -> list[Site]:
    """The most suspicious first."""
    tests, imports = [one for one in survey if one.id], [one for one in survey if not one.id]
    failing = sum(not one.passed for one in tests)
    sites = []
    for source in sources:
        runners = defaultdict[int, set[int]](set)
        imported = {line for one in imports for line in one.lines.get(source.path, ())}
        for number, test in enumerate(tests):
            for line in test.lines.get(source.path, ()):
                runners[line].add(number)
        for node, lines in source.statements.items():
            running = [tests[number] for number in sorted(set[int]().union(*(runners[line] for line in lines)))]
            failed, inside = sum(not one.passed for one in running), bool(source.functions_around(node))
            if failed and inside:
                # Ochiai's measure, and once more the share of the failures that an edit here could explain.
                suspicion = failed / math.sqrt(failing * len(running)) * (failed / failing) ** 2
                sites.append(
                    Site(source, node, suspicion * _hints(task, source, lines), [t for t in running if t.passed])
                )
            if not survey or not inside or not imported.isdisjoint(lines):
                sites.append(Site(source, node, _hints(task, source, lines), None))
    return sorted(_through_names(task, sites, blind=not failing), key=lambda site: -site.suspicion)


def _hints(task: RepairTask, source: Source, lines: range) -> float:
    frames = [line for path, line in task.query.frames if ends_alike(path, source.path)]
    shown = [one for one in task.context if one.path == source.path and one.first <= lines[0] <= one.last]
    weight = 4 if any(one.reason == "pinned" for one in shown) else 1.3 if shown else 1
    return weight * (2 if any(line in lines for line in frames) else 1)


def _through_names(task: RepairTask, sites: list[Site], *, blind: bool) -> list[Site]:
    """Every test runs import-time statements, so score those by the users of the names that they define."""
    users, hot = defaultdict[str, float](float), [one for one in sites if one.passing is not None]
    cold = {one: one.suspicion for one in sites if one.passing is None}
    for site in hot:
        names = names_in(site.node, ast.Load) | {one.name for one in site.source.functions_around(site.node)}
        users |= {name: max(users[name], site.suspicion) for name in names}
    top = max((one.suspicion for one in hot), default=1)
    for name in re.findall(r"\w+", task.issue + "".join(re.findall(r"^[>E] .*", task.before.output, re.MULTILINE))):
        users[name] = max(users[name], top / 2)
    if blind:  # Then the traceback is all there is.
        cold = {site: hints**4 for site, hints in cold.items()}
        users |= {name: hints for site, hints in cold.items() if hints >= 16 for name in names_in(site.node, ast.Load)}
    scores: dict[Site, float] = {}
    for _ in range(2):  # One constant may be made from another.
        for site, hints in cold.items():
            around = {
                one.name for one in (site.node, *site.source.functions_around(site.node)) if isinstance(one, Function)
            }
            used = max((users[name] for name in around | names_in(site.node, ast.Store)), default=0)
            scores[site] = hints + used if blind else hints * max(used, top / 20)
            if not isinstance(site.node, Function):
                users |= {name: max(users[name], min(used, top) / 2) for name in names_in(site.node, ast.Load)}
    return [*hot, *(Site(site.source, site.node, score, None) for site, score in scores.items())]
