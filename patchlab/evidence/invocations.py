"""From the replies to one command, to attempts in which each test has one name.

A command may start several runners, in any order, and two of them may report the same name. So each invocation is
matched with the one that is most like it in the other replies.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from patchlab.evidence.classes import Attempt
from patchlab.evidence.replies import Invocation, Reply
from patchlab.evidence.results import Results

_MAX_PAIRS = 100_000

Matched = dict[int, Invocation]  # Keyed by the index of the matching invocation in the longest reply.


def attempts_of(replies: Sequence[Reply]) -> list[Attempt]:
    reference = max((reply.invocations for reply in replies), key=len)
    matches = [_match(reply.invocations, reference) for reply in replies]
    names = _distinct_names(matches, reference)
    return [_attempt(reply, matched, names) for reply, matched in zip(replies, matches, strict=True)]


def exit_code_of(reply: Reply) -> int | None:
    """A runner's failure counts, even where the command goes on and ends well."""
    failures = (one.status for one in reply.invocations if one.status and one.outcomes)
    return next(failures, 0) if reply.exit_code == 0 else reply.exit_code


def _attempt(reply: Reply, matched: Matched, names: Mapping[int, Mapping[str, str]]) -> Attempt:
    reported = {index: one.results for index, one in sorted(matched.items()) if one.results}
    if not reported or not any(names.values()):
        results = reply.results
    else:
        results = Results()
        for index, one in reported.items():
            results.include(one, names[index])
    return Attempt(
        exit_code_of(reply),
        results,
        crashed=frozenset(index for index, one in matched.items() if one.crashed),
        hidden_failure=any(
            one.status and one.outcomes and "failed" not in one.outcomes.values() for one in matched.values()
        ),
        rest_failed=bool(reply.exit_code),
    )


def _match(invocations: Sequence[Invocation], reference: Sequence[Invocation]) -> Matched:
    if len(reference) < 2:
        return dict(enumerate(invocations))
    same = defaultdict(list)
    for index, one in enumerate(reference):
        same[one.folder, one.words].append(index)
    matched, left = {}, {}
    for number, one in enumerate(invocations):
        if indexes := same[one.folder, one.words]:
            matched[indexes.pop(0)] = one
        else:
            left[number] = _features(one)
    free = {index: _features(one) for index, one in enumerate(reference) if left and index not in matched}
    if len(left) * len(free) > _MAX_PAIRS:
        return matched | {index: invocations[number] for index, number in zip(free, left, strict=False)}
    for _, index, number in sorted((len(free[index] ^ left[n]), index, n) for index in free for n in left):
        if index not in matched and number in left:
            matched[index] = invocations[number]
            del left[number]
    return matched


def _features(one: Invocation) -> set[str]:
    if one.folder is None:
        return {*one.words, *one.outcomes}
    return {f"/{one.folder}", *one.words}


def _distinct_names(matches: Sequence[Matched], reference: Sequence[Invocation]) -> dict[int, dict[str, str]]:
    """For each invocation, new names for the tests that another invocation also reports."""
    shared: set[str] = set()
    for matched in (matched for matched in matches if len(matched) > 1):
        counts = Counter(name for one in matched.values() for name in one.outcomes)
        shared.update(name for name, count in counts.items() if count > 1)
    reporters = defaultdict(set)
    for index, one in (pair for matched in matches for pair in matched.items()):
        for name in shared.intersection(one.outcomes if shared else ()):
            reporters[name].add(index)
    names: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for name, indexes in reporters.items():
        folders = {index: reference[index].folder for index in sorted(indexes)}
        apart, seen = len(set(folders.values())) > 1, Counter[str]()
        for index, folder in folders.items():
            new = f"{folder}::{name}" if folder and apart else name
            seen[new] += 1
            names[index][name] = new if seen[new] == 1 else f"{new} #{seen[new]}"
    return names
