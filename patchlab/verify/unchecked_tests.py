"""Changes to tests whose originals did not run, as when the command names a file that only the patch has."""

from collections.abc import Mapping

from msgspec import structs

from patchlab.errors import name_some
from patchlab.evidence.changes import matches
from patchlab.evidence.globs import TESTS
from patchlab.evidence.report import ChangedTest, Report
from patchlab.verify.commands import CommandInfo
from patchlab.verify.excerpts import MAX_SHOWN, Excerpts
from patchlab.verify.inputs import VerifyInput
from patchlab.workspace.paths import matcher


def add_unchecked(inputs: VerifyInput, report: Report, excerpts: Excerpts, infos: Mapping[int, CommandInfo]) -> None:
    """`infos` are of the commands that ran no original test. Only the user can say that such a change hides nothing."""
    is_test, number = matcher(TESTS.split()), min(infos)
    scripts = {path for one in infos.values() for path in one.scripts}
    new_scripts = {path for one in infos.values() for path in one.new_scripts}
    paths = excerpts.altered_files(except_of=[one.id for one in report.tests if one.origin == "original"])
    paths |= scripts & {one.path for one in report.files if one.role != "code" and one.status != "added"}
    # A patch that brings the first test command must be free to set up its runner.
    if not all(one.is_new for one in infos.values()) and any(map(is_test, inputs.store.paths(inputs.patch.before))):
        paths |= {one.path for one in report.files if one.role == "runner"} - new_scripts
    for place, path in enumerate(sorted(paths)):
        change = ChangedTest(path, number, "unchecked")
        old, new = excerpts.shown(path, None) if place < MAX_SHOWN else ("", "")
        accepted = any(matches(pattern, change) for pattern in inputs.options.accept)
        report.changed_tests.append(structs.replace(change, old=old, new=new, accepted=accepted))
    if paths:
        report.notes.append(
            f"`{report.commands[number].text}` ran no original test, so nothing shows that the changes to these hide "
            f"no failure: {name_some(sorted(paths))}. Add a --test that needs nothing from the patch."
        )
