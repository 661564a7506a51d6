"""A run's figures, and the thresholds on them."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec import Struct

from patchlab.bench.results import FAULTS, FailureClass, Stage
from patchlab.bench.runs import Run

_Z = statistics.NormalDist().inv_cdf(0.975)


class AttemptSummary(Struct, frozen=True):
    """The fields of a Result that scoring needs."""

    task: str
    attempt: int
    solved: bool
    failure_class: FailureClass | None
    detail: str
    agent_seconds: float | None
    cost: float | None
    tokens: int | None = None
    stage: Stage | None = None


class Score(Struct, kw_only=True):
    run: str
    name: str
    finished: bool
    replay_of: str | None
    tasks: int  # With at least one attempt that is not a fault.
    attempts: int  # Excluding faults.
    faults: int
    solved: int
    rate: float | None  # The mean over the tasks of the share of their attempts that solved them.
    interval: tuple[float, float] | None
    pass_at: dict[int, float]
    median_seconds: float | None  # The agent's, for one attempt.
    seconds: float | None
    cost: float | None
    costed: int  # How many attempts reported a cost.
    tokens: int | None
    with_tokens: int  # How many attempts reported their tokens.
    stages: dict[Stage, int]  # How many attempts got at least that far, faults included.
    failure_classes: dict[str, int]


class Thresholds(Struct, frozen=True):
    min_solved: float | None = None
    min_bound: float | None = None
    min_pass_at: tuple[tuple[int, float], ...] = ()
    max_time: float | None = None
    max_cost: float | None = None
    max_faults: int | None = None
    min_stages: tuple[tuple[Stage, float], ...] = ()
    max_tokens: int | None = None
    max_cost_per_solved: float | None = None


def score(run: Run, results: Sequence[AttemptSummary]) -> Score:
    by_task = defaultdict(list)
    for one in results:
        if one.failure_class not in FAULTS:
            by_task[one.task].append(one.solved)
    tallies = [(len(attempts), sum(attempts)) for attempts in by_task.values()]
    rate = statistics.fmean(solved / made for made, solved in tallies) if tallies else None
    most = max((made for made, _ in tallies), default=0)
    times = [one.agent_seconds for one in results if one.agent_seconds is not None]
    costs = [one.cost for one in results if one.cost is not None]
    tokens = [one.tokens for one in results if one.tokens is not None]
    order = get_args(Stage)
    return Score(
        run=run.id,
        name=run.name,
        finished=bool(run.finished),
        replay_of=run.replay_of,
        tasks=len(tallies),
        attempts=sum(made for made, _ in tallies),
        faults=sum(one.failure_class in FAULTS for one in results),
        solved=sum(solved for _, solved in tallies),
        rate=rate,
        interval=None if rate is None else wilson(rate, len(tallies)),
        pass_at={
            k: statistics.fmean(pass_at(k, made, solved) for made, solved in tallies if made >= k)
            for k in range(1, most + 1)
        },
        median_seconds=round(statistics.median(times), 2) if times else None,
        seconds=round(sum(times), 2) if times else None,
        cost=round(sum(costs), 6) if costs else None,
        costed=len(costs),
        tokens=sum(tokens) if tokens else None,
        with_tokens=len(tokens),
        stages={stage: sum(one.stage in order[at:] for one in results) for at, stage in enumerate(order)},
        failure_classes=dict(Counter(str(one.failure_class) for one in results if one.failure_class).most_common()),
    )


def wilson(rate: float, tasks: int) -> tuple[float, float]:
    """The 95% interval. Attempts at one task are not independent, so it is the tasks that are counted."""
    centre, spread = rate + _Z**2 / (2 * tasks), _Z * math.sqrt(rate * (1 - rate) / tasks + _Z**2 / (4 * tasks**2))
    low, high = (round((centre + side * spread) / (1 + _Z**2 / tasks), 6) + 0.0 for side in (-1, 1))
    return low, high


def pass_at(k: int, made: int, solved: int) -> float:
    """The chance that k of the attempts, drawn at random, include one that solved the task."""
    return 1 - math.comb(made - solved, k) / math.comb(made, k)


def breaches(one: Score, thresholds: Thresholds) -> Iterator[str]:
    """A figure that is not known meets no threshold."""
    if thresholds != Thresholds() and not one.finished:
        yield f"{one.name} has not finished."
    least = [("solved", one.rate, thresholds.min_solved)]
    least += [("the interval's lower end", one.interval and one.interval[0], thresholds.min_bound)]
    least += [(f"pass@{k}", one.pass_at.get(k), share) for k, share in thresholds.min_pass_at]
    made = one.attempts + one.faults
    least += [(stage, one.stages[stage] / made if made else None, share) for stage, share in thresholds.min_stages]
    for what, found, limit in least:
        if limit is not None and (found is None or found < limit - 1e-9):
            yield f"{one.name}: {what} is {'not known' if found is None else f'{found:.1%}'}; {limit:.1%} is the least."
    cost = one.cost if one.costed >= one.attempts else None
    each = round(cost / one.solved, 6) if cost is not None and one.solved else None
    most = [
        ("the median time in seconds", one.median_seconds, thresholds.max_time),
        ("the cost in dollars", cost, thresholds.max_cost),
        ("the cost in dollars of a solved attempt", each, thresholds.max_cost_per_solved),
        ("the number of tokens", one.tokens if one.with_tokens >= one.attempts else None, thresholds.max_tokens),
        ("the number of faults", one.faults, thresholds.max_faults),
    ]
    for what, found, limit in most:
        if limit is not None and (found is None or found > limit):
            figure = "not known" if found is None else f"{found:,.12g}"
            yield f"{one.name}: {what} is {figure}; {limit:,.12g} is the most."
