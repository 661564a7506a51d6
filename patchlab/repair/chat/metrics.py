"""What a transcript says of how the work went, and the gates that it can pass."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from patchlab.errors import UsageError, counted
from patchlab.repair.budget import Usage
from patchlab.repair.chat.transcript import Event, Transcript
from patchlab.repair.terminal import dollars


def metrics_of(events: Sequence[Event]) -> dict[str, Any]:
    kinds, runs = Counter(event["kind"] for event in events), [event for event in events if event["kind"] == "ran"]
    usages = [msgspec.convert(run.get("usage") or {}, Usage) for run in runs]
    validated = sum(run.get("repaired", False) for run in runs)
    cost = None if any(one.cost is None for one in usages) else round(sum(one.cost or 0 for one in usages), 6)
    applies = kinds["applied"] + kinds["apply_blocked"]
    return {
        "runs": len(runs),
        "validated": validated,
        "validation_rate": round(validated / len(runs), 3) if runs else None,
        "apply_rate": round(kinds["applied"] / applies, 3) if applies else None,
        "responses": sum(one.responses for one in usages),
        "tokens": sum(one.tokens for one in usages),
        "cost": cost,
        "cost_per_validated_run": round(cost / validated, 6) if validated and cost is not None else None,
        "high_risk_reviews": sum(event["kind"] == "reviewed" and event.get("risk") == "high" for event in events),
        **{f"events.{kind}": count for kind, count in sorted(kinds.items())},
    }


def overview(transcript: Transcript) -> str:
    metrics = metrics_of(transcript.events)
    usage = f"{counted(metrics['responses'], 'response')}, {counted(metrics['tokens'], 'token')}"
    spent = f"{usage}, cost: {dollars(metrics['cost'])}"
    return f"{transcript.id}  {counted(metrics['runs'], 'run')}, {metrics['validated']} validated, {spent}"


def misses(events: Sequence[Event], gate: str) -> list[str]:
    """Why the chat does not pass. `reviewed` and `applied` are about its last diff."""
    metrics = metrics_of(events)
    last = max((place for place, event in enumerate(events) if event.get("has_diff")), default=len(events))
    since = [(event["kind"], event) for event in events[last:]]
    moves = [kind for kind, _ in since if kind in ("applied", "rewound")]
    checks = [event.get("ready") for kind, event in since if kind == "checked"]
    risks = [event.get("risk") for kind, event in since if kind == "reviewed"]
    decisions = [kind for kind, _ in since if kind in ("approved", "rejected")]
    validated = {"no run was validated": not metrics["validated"]}
    clean = validated | {"a run failed": metrics["validated"] < metrics["runs"]}
    gates = {
        "validated": validated,
        "clean": clean,
        "reviewed": clean
        | {
            "the last diff has not been reviewed": not risks,
            "its review found a high risk": "high" in risks,
            "it has not passed /apply check": checks[-1:] != [True],
            "it was rejected": decisions[-1:] == ["rejected"],
        },
        "applied": {"the last diff is not applied": moves[-1:] != ["applied"]},
    }
    if most := re.fullmatch(r"cost[ =]\$?(\d*\.?\d+)", gate):
        each = metrics["cost_per_validated_run"]
        gates[gate] = {f"the cost of each validated run is {dollars(each)}": each is None or each > float(most[1])}
    if gate not in gates:
        raise UsageError(f"There is no gate '{gate}'.", f"The gates are {', '.join(gates)} and cost DOLLARS.")
    return [f"{gate}: {reason}" for reason, missed in gates[gate].items() if missed]
