"""What to do next."""

from patchlab.repair.chat.transcript import Transcript


def next_step(transcript: Transcript) -> str:
    state, candidate = transcript.state, transcript.state.candidate
    classes = [run.get("failure_class") for run in transcript.of_kind("ran")]
    if state.pending:
        return "/run to go ahead with the planned task, or /cancel."
    if not candidate:
        return "Say what is wrong."
    if not candidate.has_diff and classes[1:] and classes[-2] == classes[-1]:
        return f"Two runs ended in {classes[-1]}. Change something first: /context add, /feedback, /model or /budget."
    if not candidate.has_diff:
        return "/trace shows why it failed. Then /feedback or /context add, and try again."
    if candidate.applied:
        return "/verify, /gate applied and /export; or /rewind. On the host, `patchlab apply` takes the work."
    if candidate.decision == "rejected":
        return "Say why with /feedback, and try again."
    return obstacle(transcript) or "/apply"


def obstacle(transcript: Transcript) -> str | None:
    """What stands between the last diff and the workspace."""
    candidate = transcript.state.candidate
    assert candidate
    if not candidate.risk:
        return "/diff review"
    if not candidate.checked:
        return "/apply check"
    if candidate.decision == "rejected" or (candidate.risk == "high" and not candidate.decision):
        return "/approve apply REASON"
    return None
