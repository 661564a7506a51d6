"""What to do next."""

from patchlab.repair.chat.transcript import Transcript


def next_step(transcript: Transcript) -> str:
    state, candidate = transcript.state, transcript.state.candidate
    runs = transcript.of_kind("ran")
    classes = [run.get("failure_class") for run in runs]
    if state.pending:
        return "/run to go ahead with the planned task, or /cancel."
    if not candidate:
        return "Say what is wrong."
    failed = not (runs and runs[-1].get("has_diff"))
    if failed and candidate.is_waiting:
        return (
            f"/trace shows why it failed. An earlier diff is still waiting: {next_requirement(transcript) or '/apply'}"
        )
    if failed and classes[1:] and classes[-2] == classes[-1]:
        return f"Two runs ended in {classes[-1]}. Change something first: /context add, /feedback, /model or /budget."
    if failed:
        return "/trace shows why it failed. Then /feedback or /context add, and try again."
    if candidate.applied:
        return "/verify, /gate applied and /export; or /rewind. On the host, `patchlab apply` takes the work."
    if candidate.decision == "rejected":
        return "Say why with /feedback, and try again."
    return next_requirement(transcript) or "/apply"


def next_requirement(transcript: Transcript) -> str | None:
    """The command that must come before the last diff can be applied, if any."""
    candidate = transcript.state.candidate
    assert candidate
    if not candidate.risk:
        return "/diff review"
    if not candidate.checked:
        return "/apply check"
    if candidate.decision == "rejected" or (candidate.risk == "high" and not candidate.decision):
        return "/approve apply REASON"
    return None
