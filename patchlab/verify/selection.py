"""Which tests a run may leave out: those that passed, and that never call what the patch changes."""

from collections.abc import Sequence

from patchlab.evidence.classes import EXIT_CODE, Attempt
from patchlab.evidence.replies import Reply
from patchlab.evidence.report import Command

SHORT_SECONDS = 1  # A run that takes less is not worth a shortcut.


def may_select(commands: Sequence[Command], number: int) -> bool:
    """A later command in the same folder may read what all the tests leave, as `coverage report` does."""
    return all(later.folder != commands[number].folder for later in commands[number + 1 :])


def needless_tests(before: Sequence[Reply], after: Sequence[Reply]) -> set[str]:
    """By the runner's own names. The replies are of first runs, and those with the patch have watched its functions."""
    replies = [*before, *after]
    if any(one.exit_code is None for one in replies) or max(one.seconds for one in after) < SHORT_SECONDS:
        return set()
    needless = {name for reply in after for one in reply.invocations for name in one.unaffected or ()}
    if not needless:
        return needless
    for one in (one for reply in after for one in reply.invocations):
        needless -= one.outcomes.keys() - set(one.unaffected or ())
    failed = {name for reply in replies for name in _with_outcome(reply, "failed")}
    # If such a test's outcome changes, the patch has reached it in a way that was not seen, and may reach others so.
    if any(needless & failed & passed_tests(reply) for reply in replies):
        return set()
    for reply in replies:
        needless &= passed_tests(reply)
    return needless


def passed_tests(reply: Reply) -> set[str]:
    """Those that passed in each invocation that reports them."""
    return _with_outcome(reply, "passed") - _with_outcome(reply, "failed") - _with_outcome(reply, "skipped")


def disagreements(attempts: Sequence[Attempt]) -> set[str]:
    """The tests on which runs in one sandbox differ, or else EXIT_CODE if they differ in another way."""
    first, found = attempts[0], set()
    for other in attempts[1:]:
        if other.outcomes != first.outcomes:
            found |= {name for name, _ in other.outcomes.items() ^ first.outcomes.items()}
        names = {name for one in (first, other) if one.results for name in one.results.subtests}
        found |= {
            name for name in names if sorted(first.subtests(name).values()) != sorted(other.subtests(name).values())
        }
    endings = {(one.by_exit_code, one.crashed, one.hidden_failure, one.rest_failed) for one in attempts}
    return found or ({EXIT_CODE} if len(endings) > 1 else set())


def _with_outcome(reply: Reply, wanted: str) -> set[str]:
    return {name for one in reply.invocations for name, outcome in one.outcomes.items() if outcome == wanted}
