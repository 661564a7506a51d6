"""The ways in which a verification may save time. They count only while all runs in each sandbox agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from patchlab.evidence.report import Origin, Report, Side
from patchlab.evidence.reruns import Varied
from patchlab.sandbox.spec import SandboxSpec
from patchlab.verify.baselines import BaselineFile, baseline_file
from patchlab.verify.changed_functions import changed_functions
from patchlab.verify.inputs import VerifyInput
from patchlab.verify.selection import may_select

Version = tuple[Origin, Side]  # Each has a sandbox.


@dataclass(frozen=True)
class Shortcuts:
    """For one command. The defaults take none."""

    at_once: int = 1
    watch: Sequence[str] = ()  # The changed functions. Without them, no test is left out.
    baselines: Mapping[Version, BaselineFile] = field(default_factory=dict)


class StartAgain(Exception):
    """A shortcut may have changed an outcome, so the runs so far must not count."""

    def __init__(self, reason: str, command: int, varied: Varied) -> None:
        super().__init__(reason)
        self.reason, self.command, self.varied = reason, command, varied


def plan_shortcuts(inputs: VerifyInput, report: Report, specs: Mapping[Version, SandboxSpec]) -> list[Shortcuts]:
    """For each command. Reruns are what checks a shortcut, so without them there is none."""
    context, commands, options = inputs.context, report.commands, inputs.options
    if options.exhaustive or not options.reruns:
        return [Shortcuts()] * len(commands)
    # Through the network or a mounted socket, the sides could use the same database.
    apart = all(spec.network == "none" and not spec.binds for spec in specs.values())
    afters = [spec.workspace.tree for (_, side), spec in specs.items() if side == "after"]
    watch = [] if options.patched_dependencies else changed_functions(inputs.store, inputs.patch.before, afters)
    found = []
    for number in range(len(commands)):
        watched = watch if may_select(commands, number) else []
        files: dict[Version, BaselineFile | None] = {
            (origin, side): baseline_file(context, spec, commands[: number + 1])
            for (origin, side), spec in specs.items()
            if side == "before"
        }
        baselines = {version: file for version, file in files.items() if file and watched}
        found.append(Shortcuts(context.engine.machine.cpus if apart else 1, watched, baselines))
    return found
