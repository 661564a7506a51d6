"""Why runs gave no evidence, and what to do next."""

import re
import textwrap
from collections.abc import Iterator, Mapping

from patchlab.evidence.classes import Trial
from patchlab.evidence.replies import Reply
from patchlab.evidence.report import Command, Diagnosis, Origin, Side

_IN_VENV = r"(?<![\w/~.-])(?:\./|\w[\w-]*/)*\.?v?env/bin/"
_ABSENT = re.compile(r"No module named '?(pytest|unittest)\b|npm (error|ERR!) (code ENOTCACHED|canceled|request to)")
_NO_NETWORK = re.compile(r"Could not resolve host|failure in name resolution|dns error|\b(EAI_AGAIN|ENOTFOUND)\b")
_WHEN = {"before": "Without the patch", "after": "With the patch"}
_HINT = "Read its output in the report."
_OWN_RESULTS = "If it sends its results elsewhere, have it write JUnit XML into $PATCHLAB_RESULTS."


def of_reply(reply: Reply, command: Command, side: Side, timeout: float) -> Diagnosis | None:
    """What keeps a run from counting, if anything."""
    name = f"`{command.text}`"
    if timeout and reply.seconds >= timeout - 0.02 and reply.exit_code != 0:
        hint = "If it is slow and not stuck, raise --timeout, or run fewer tests with --test."
        return Diagnosis("timeout", f"{_WHEN[side]}, {name} was ended after {timeout:g} s.", hint)
    if reply.out_of_memory:
        return Diagnosis(
            "out_of_memory", f"{name} ran out of memory.", "Raise --memory, or run fewer tests with --test."
        )
    if reply.unreadable:
        return Diagnosis("unreadable_results", f"{name} left no usable results: {reply.unreadable}.", _HINT)
    last = _last_line(reply.output)
    is_absent = _ABSENT.search(reply.output) or re.search(rf"{_IN_VENV}\S+: No such file", last)
    if reply.exit_code in (126, 127) or (reply.exit_code and not reply.results and is_absent):
        return _not_started(command, last)
    return None


def _not_started(command: Command, last: str) -> Diagnosis:
    """`last` is the line of its output that says why."""
    problem = "needs a program that the sandbox lacks"
    hint = "Add it to the project's dependencies or to system_packages in .patchlab.json, or pass --image."
    of_bash = re.search(r"(?:^| )(source|\[\[|pushd|shopt): not found$", last)
    if re.search(_IN_VENV, command.text if of_bash else last):
        problem = "needs a virtual environment that is not copied into the sandbox"
        hint = "The sandbox's own is already active. Leave yours out, as in --test 'python -m pytest'."
    elif of_bash:
        problem, hint = f"is run by sh, which has no `{of_bash[1]}`", "Run it with bash, as in bash -c 'COMMAND'."
    elif last.endswith("Permission denied"):
        problem = "starts a file that is not executable"
        hint = "Run `chmod +x` on the file, or name its interpreter, as in `sh FILE`."
    return Diagnosis("missing_tool", f"`{command.text}` {problem}: {last}.", hint)


def why_it_fails(command: Command, output: str, network: str) -> Iterator[str]:
    """A note on a command that reports no tests and fails on both sides. It may never have reached them."""
    note = f"`{command.text}` fails with the patch too."
    if network == "none" and _NO_NETWORK.search(output):
        yield f"{note} It tried to use the network: pass --network open, or give the runner itself with --test."
    elif last := _last_line(output):
        yield f"{note} Its output ends: {last}"


def _last_line(output: str) -> str:
    """It is cut only between words, since a part of a secret would not be recognised and hidden."""
    lines = [line for line in output.strip().split("\n") if not re.match(r"make\S*: (\*\*\*|Leaving)", line)] or [""]
    line = re.sub(r"^\S+/check-\d+: \d+: ", "", lines[-1])
    return textwrap.shorten(line, 200, placeholder=" ...", break_long_words=False, break_on_hyphens=False)


def of_trials(trials: Mapping[Origin, Trial], command: Command, may_crash: Origin | None) -> Iterator[Diagnosis]:
    """For a command from which results are expected. `may_crash` is a version that the patch has outdated."""
    name = f"`{command.text}`"
    if not all(trial.is_complete for trial in trials.values()):
        return
    if not any(trial.has_results for trial in trials.values()):
        yield Diagnosis("unreadable_results", f"{name} wrote no results.", f"{_HINT} {_OWN_RESULTS}")
    elif all(trial.is_empty for trial in trials.values()):
        yield Diagnosis("no_tests", f"{name} found no tests.", "Correct the command with --test, or add a test.")
    for origin, trial in ((origin, trial) for origin, trial in trials.items() if not trial.is_empty):
        if trial.crashes_after and origin != may_crash:
            who = f"one of the runs in {name}" if all(one.results for one in trial.after) else name
            yield Diagnosis("unreadable_results", f"With the patch, {who} ended without writing results.", _HINT)
        if any(not one.exit_code and not one.results for one in trial.before):
            yield Diagnosis("unreadable_results", f"Without the patch, {name} succeeded but wrote no results.", _HINT)
