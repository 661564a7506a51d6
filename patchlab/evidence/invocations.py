"""From the replies to one command, to attempts in which each test has one name.

A command may start several runners, in any order, and two of them may report the same name. So each invocation is
matched with the one that is most like it in the other replies.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from patchlab.evidence.classes import Attempt
from patchlab.evidence.replies import Invocation, Reply
from patchlab.evidence.results import Results

_MOST_PAIRS = 100_000

Matched = dict[int, Invocation]  # By the place of its like in the reply that has the most.


def attempts_of(replies: Sequence[Reply]) -> list[Attempt]:
    pattern = max((reply.invocations for reply in replies), key=len)
    matches = [_match(reply.invocations, pattern) for reply in replies]
    names = _distinct_names(matches, pattern)
    return [_attempt(reply, matched, names) for reply, matched in zip(replies, matches, strict=True)]


def exit_code_of(reply: Reply) -> int | None:
    """A runner's failure counts, even where the command goes on and ends well."""
    failures = (one.status for one in reply.invocations if one.status and one.outcomes)
    return next(failures, 0) if reply.exit_code == 0 else reply.exit_code


def _attempt(reply: Reply, matched: Matched, names: Mapping[int, Mapping[str, str]]) -> Attempt:
    reported = {place: one.results for place, one in sorted(matched.items()) if one.results}
    if not reported or not any(names.values()):
        results = reply.results
    else:
        results = Results()
        for place, one in reported.items():
            results.include(one, names[place])
    return Attempt(
        exit_code_of(reply),
        results,
        crashed=frozenset(place for place, one in matched.items() if one.crashed),
        hidden_failure=any(
            one.status and one.outcomes and "failed" not in one.outcomes.values() for one in matched.values()
        ),
        rest_failed=bool(reply.exit_code),
    )


def _match(invocations: Sequence[Invocation], pattern: Sequence[Invocation]) -> Matched:
    if len(pattern) < 2:
        return dict(enumerate(invocations))
    same = defaultdict(list)
    for place, one in enumerate(pattern):
        same[one.folder, one.words].append(place)
    matched, left = {}, {}
    for number, one in enumerate(invocations):
        if places := same[one.folder, one.words]:
            matched[places.pop(0)] = one
        else:
            left[number] = _traits(one)
    free = {place: _traits(one) for place, one in enumerate(pattern) if left and place not in matched}
    if len(left) * len(free) > _MOST_PAIRS:
        return matched | {place: invocations[number] for place, number in zip(free, left, strict=False)}
    for _, place, number in sorted((len(free[place] ^ left[n]), place, n) for place in free for n in left):
        if place not in matched and number in left:
            matched[place] = invocations[number]
            del left[number]
    return matched


def _traits(one: Invocation) -> set[str]:
    if one.folder is None:
        return {*one.words, *one.outcomes}
    return {f"/{one.folder}", *one.words}


def _distinct_names(matches: Sequence[Matched], pattern: Sequence[Invocation]) -> dict[int, dict[str, str]]:
    """For each place, new names for those of its tests that another reports too."""
    shared: set[str] = set()
    for matched in (matched for matched in matches if len(matched) > 1):
        counts = Counter(name for one in matched.values() for name in one.outcomes)
        shared.update(name for name, count in counts.items() if count > 1)
    holders = defaultdict(set)
    for place, one in (pair for matched in matches for pair in matched.items()):
        for name in shared.intersection(one.outcomes if shared else ()):
            holders[name].add(place)
    names: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for name, places in holders.items():
        folders = {place: pattern[place].folder for place in sorted(places)}
        apart, seen = len(set(folders.values())) > 1, Counter[str]()
        for place, folder in folders.items():
            new = f"{folder}::{name}" if folder and apart else name
            seen[new] += 1
            names[place][name] = new if seen[new] == 1 else f"{new} #{seen[new]}"
    return names
