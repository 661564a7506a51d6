"""A fixed pipeline, for which a model needs no tools: localise, sample edits, and try the most agreed on first."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from langchain_core.language_models import BaseChatModel
from msgspec import Struct

from patchlab.errors import UsageError
from patchlab.repair.context import Excerpt, pinned
from patchlab.repair.failures import Failure
from patchlab.repair.gate import Edit
from patchlab.repair.models import connect
from patchlab.repair.retrieval.corpus import read_document
from patchlab.repair.runtimes.interface import Proposal, Proposals, RepairTask
from patchlab.repair.runtimes.prompts import code_of, problem_of, rules_for

Answer = TypeVar("Answer")

_TEMPERATURE = 1.0  # A local server's default may be 0, and the newer hosted models take no other than 1.
_MAX_PLACES = 5
_MAX_SYMBOLS = 150
_LOCALISE = 'Where is the bug? Answer with JSON alone, the likeliest first: {"places": ["FILE#SYMBOL"]}'
_EDIT = 'Answer with JSON alone: {"reason": "the cause", "edits": [{"path": "FILE", "old": "TEXT", "new": "TEXT"}]}'


class _Places(Struct):
    places: list[str]


class _Sample(Struct):
    edits: tuple[Edit, ...]
    reason: str = ""


def propose(task: RepairTask) -> Proposals:
    if not task.context:
        raise Failure("no_context", "No file has anything in common with the issue.", "Pass --context-path.")
    model = connect(task.budget, task.evidence)
    question = f"{problem_of(task)}\n\n{code_of(_localise(model, task))}\n\n{_EDIT}"
    samples, cut_off = list[_Sample](), None
    try:
        for sample in _sample(model, task, question):
            samples += filter(None, [sample])
    except Failure as failure:
        cut_off = failure  # The samples that have been paid for are still tried.
    votes, reasons = Counter(one.edits for one in samples), {one.edits: one.reason for one in samples}
    for edits in sorted(filter(None, votes), key=lambda edits: (-votes[edits], sum(len(one.new) for one in edits))):
        yield Proposal(edits, f"{reasons[edits]} ({votes[edits]} of {len(samples)} samples)".strip())
    if cut_off:
        raise cut_off
    if not samples:
        raise Failure("malformed_output", "None of the model's answers held edits in the form that was asked for.")


def _sample(model: BaseChatModel, task: RepairTask, question: str) -> Iterator[_Sample | None]:
    """A model that refuses the request is asked again with no temperature, since no list of such models stays true."""
    settings = {"temperature": _TEMPERATURE}
    for _ in range(task.job.attempts):
        try:
            answer = _ask(model, task, question, _Sample, **settings)
        except Failure as failure:
            if failure.code != "model_request" or not settings:
                raise
            task.evidence.note("temperature_dropped", detail=failure.message)
            answer, settings = _ask(model, task, question, _Sample), {}
        yield answer


def _localise(model: BaseChatModel, task: RepairTask) -> list[Excerpt]:
    """The model picks from the outlines of the files that were retrieved. Their excerpts are shown too."""
    documents = [read_document(task.workspace, path) for path in dict.fromkeys(one.path for one in task.context)]
    outlines = [f"{one.path}: {' '.join(s.name for s in one.outline.symbols[:_MAX_SYMBOLS])}" for one in documents]
    answer = _ask(model, task, "\n\n".join([problem_of(task), *outlines, _LOCALISE]), _Places)
    chosen = list(task.context)
    for place in answer.places[:_MAX_PLACES] if answer else ():
        with suppress(UsageError):
            for new in pinned(task.workspace, [place], "chosen by the model"):
                chosen = chosen if any(_contains(one, new) for one in chosen) else [*chosen, new]
    chosen = [
        one for one in chosen if not any(other is not one and _contains(other, one) for other in chosen)
    ] or chosen
    task.evidence.keep_context(chosen)
    return chosen


def _contains(outer: Excerpt, inner: Excerpt) -> bool:
    return outer.path == inner.path and outer.first <= inner.first and inner.last <= outer.last


def _ask(model: BaseChatModel, task: RepairTask, question: str, kind: type[Answer], **settings: Any) -> Answer | None:
    """Models wrap their JSON in prose and fences, so this takes the last object of the right shape."""
    text = model.invoke([("system", rules_for(task)), ("user", question)], **settings).text
    for opening in reversed([*re.finditer(r'\{\s*"', text)]):
        with suppress(ValueError, RecursionError, msgspec.ValidationError):
            return msgspec.convert(json.JSONDecoder(strict=False).raw_decode(text, opening.start())[0], kind)
    return None
