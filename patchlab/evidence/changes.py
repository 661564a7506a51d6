"""Comparing the patch's tests with the originals, to find those it moves, updates, removes or weakens."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import structs

from patchlab.evidence.classes import EXIT_CODE, Trial, combine
from patchlab.evidence.report import ChangedTest, ChangeKind, Test

_HIDDEN = {"passed": "pass it", "skipped": "skip it", "missing": "leave it out"}
# How pytest, unittest, Jest and Vitest report a test that is marked as failing, and passes.
_PASSED_UNEXPECTEDLY = re.compile(
    r"(?:\w+: )?(?:\[XPASS\(strict\)\]|Unexpected success|Failing test passed even though|Expect test to fail)"
)
_PARAMETERS = re.compile(r"\[.*\]$|(?<=::Test)(\w*)/.*| with data set .*")


@dataclass
class Comparison:
    tests: dict[str, Test]  # Both versions, merged.
    changed: list[ChangedTest] = field(default_factory=list)
    weakened: list[str] = field(default_factory=list)
    judged_by_copy: list[str] = field(default_factory=list)  # Unchanged originals that could not run.
    dropped: list[str] = field(default_factory=list)  # Originals that pass, and that the patch's tests lack.


class Edits(Protocol):
    """What the patch does to the tests' text."""

    touches_tests: bool  # False if it changes only their runner.

    def is_unchanged(self, name: str) -> bool: ...


def compare(
    originals: Mapping[str, Test],
    patched: Mapping[str, Test],
    trials: tuple[Trial, Trial],
    edits: Edits,
    accept: Collection[str],
) -> Comparison:
    moves = _moves(originals, patched)
    moved_from = {new: old for old, new in moves.items()}
    copies = {moved_from.get(name, name): test for name, test in patched.items()}
    found = Comparison(combine(originals, copies))
    loaded = {name.rsplit("::", depth)[0] for name in copies for depth in (1, 2)}
    unloaded = _outdated_files(originals, copies, trials[0])
    kept_out = bool(unloaded) or trials[0].crashes_after
    loads, holds = _health(originals, copies, trials[1])
    found.dropped = [
        name for name, test in originals.items() if holds and test.after == "passed" and name not in copies
    ]

    def note(test: Test, kind: ChangeKind) -> bool:
        """Returns whether the change excuses the original's failure."""
        change = ChangedTest(test.id, test.command, kind, moves.get(test.id))
        accepted = any(matches(pattern, change) for pattern in accept)
        found.changed.append(structs.replace(change, accepted=accepted))
        if excused := accepted or kind == "rewritten":
            after = "missing" if kind == "removed" else "passed"
            found.tests[test.id] = structs.replace(test, class_="updated", after=after)
        return excused

    for name, test in originals.items():
        if test.class_ in ("preserved", "flaky") or name in unloaded:
            continue
        copy, excused = copies.get(name), False
        if copy and copy.class_ == "fail_to_pass" and _PASSED_UNEXPECTEDLY.match(test.message):
            found.tests[name] = structs.replace(copy, id=name, origin="original")  # The original's assertions hold.
            continue
        kind = _kind_of_change(test, copy, edits, loads=name in loaded)
        if kind and (kind != "removed" or ((holds if copy else loads) and not _merely_left_out(test, edits))):
            excused = note(test, kind)
        elif kept_out and (test.before, test.after) == ("passed", "missing") and copy:
            found.judged_by_copy += [name] * (copy.class_ in ("preserved", "flaky") and edits.is_unchanged(name))
        if not (excused or found.tests[name].class_ == "flaky"):
            found.weakened += _hidden_failures(test, copy, loaded)

    # The changed tests account for a file that no longer loads. If there are none, it is itself the change.
    explained = bool(found.changed)
    for name in unloaded:
        if explained:
            del found.tests[name]
        elif found.judged_by_copy:
            note(originals[name], "rewritten")
        else:
            found.weakened += _hidden_failures(originals[name], None, loaded)
    found.judged_by_copy = found.judged_by_copy if found.changed else []
    found.tests |= {name: structs.replace(copies[name], origin="original") for name in found.judged_by_copy}
    return found


def matches(pattern: str, change: ChangedTest) -> bool:
    """A repaired test looks like an emptied one, so it must be named exactly and not by a glob."""
    names = [change.id, *filter(None, [change.new_id])]
    if pattern in names or change.kind == "repaired":
        return pattern in names
    # Brackets are more often a test's parameters than a set of characters.
    plain = pattern.replace("[", "[[]")
    globs = (pattern, plain, f"{plain}::*", f"{plain}[[]*]")
    return any(fnmatch.fnmatchcase(name, glob) for name in names for glob in globs)


def _fails(test: Test) -> bool:
    return test.after == "failed" or (test.before, test.after) == ("passed", "mixed")


def _kind_of_change(test: Test, copy: Test | None, edits: Edits, *, loads: bool) -> ChangeKind | None:
    if not (_fails(test) or (test.after == "missing" and test.before in ("passed", "failed"))):
        return None
    if copy and copy.class_ == "fail_to_pass":
        # A runner that merely cannot start without the patch shows no test failing.
        return "rewritten" if copy.before == "failed" or edits.touches_tests else "repaired"
    if test.before == "failed" and (copy.class_ == "preserved" if copy else loads):
        return "repaired"
    return "removed" if test.id != EXIT_CODE and (not copy or copy.after == "missing") else None


def _outdated_files(originals: Mapping[str, Test], copies: Mapping[str, Test], trial: Trial) -> list[str]:
    """The test files that no longer load with the patch's code, unless the patch's tests are used."""
    names = trial.unloaded[1]
    if any((test.before, test.after) == ("passed", "missing") for test in originals.values()):
        names.add(EXIT_CODE)  # A module of Maven's that does not compile leaves no other trace.
    return sorted(name for name in names & originals.keys() - copies.keys() if not _failed_before(originals[name]))


def _health(originals: Mapping[str, Test], copies: Mapping[str, Test], trial: Trial) -> tuple[bool, bool]:
    """Whether the patch's version loads, and whether nothing newly fails in it.

    A test that is gone from a version which itself breaks, as by a panic, may not have been removed at all.
    """
    failing = {name for name, test in copies.items() if test.after == "failed" and test.class_ != "flaky"}
    failing = {name for name in failing if not _failed_before(originals.get(name))}
    loads = not (trial.has_results and trial.crashes_after) and failing.isdisjoint(trial.unloaded[1])
    return loads, loads and not failing


def _failed_before(test: Test | None) -> bool:
    return test is not None and (test.before == "failed" or test.class_ == "flaky")


def _merely_left_out(test: Test, edits: Edits) -> bool:
    """Whether the test is unchanged, and only the runner's settings exclude it."""
    return _fails(test) and not _PARAMETERS.search(test.id) and edits.is_unchanged(test.id)


def _hidden_failures(test: Test, copy: Test | None, loaded: Collection[str]) -> list[str]:
    """Messages for failures of the original test that the patch's version hides."""
    before, after = (copy.before, copy.after) if copy else ("missing", "missing")
    if test.after == "failed" and not copy and test.id in loaded:
        return [f"{test.id} does not load with the patch's code. Only the patch's own tests or runner make it load."]
    if test.after == "failed" and after in _HIDDEN:
        return [f"{test.id} fails with the patch, but the patch's own tests {_HIDDEN[after]}."]
    if test.before == "failed" and before in ("passed", "skipped"):
        return [f"{test.id} fails on the original code, but the patch's own tests {_HIDDEN[before]} even there."]
    return []


def _moves(originals: Mapping[str, Test], patched: Mapping[str, Test]) -> dict[str, str]:
    """The new ids of tests that are in another file or class now, or have other parameters."""
    moves: dict[str, str] = {}
    for key in (_last_name, lambda name: _PARAMETERS.sub(r"\1", name)):
        taken = set(moves.values())
        gone = _grouped((name for name in originals if name not in patched and name not in moves), key)
        new = _grouped((name for name in patched if name not in originals and name not in taken), key)
        for common, names in gone.items():
            if len(names) == len(new.get(common, ())):
                moves.update(zip(names, new[common], strict=True))
    return moves


def _last_name(name: str) -> str:
    if "::" in name or "/" in name:
        return name.rpartition("::" if "::" in name else "/")[2]
    return name.rpartition(".")[2]


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups
