"""Why a repair can fail, and which layer is then at fault."""

from patchlab.errors import PatchlabError

LAYERS = {
    "preflight_failed": "set-up",
    "blocked_by_hook": "set-up",
    "tests_not_run": "reproduction",
    "not_reproduced": "reproduction",
    "flaky": "reproduction",
    "no_context": "retrieval",
    "model_auth": "model",
    "model_not_found": "model",
    "model_rate_limit": "model",
    "model_request": "model",
    "model_server": "model",
    "model_unreachable": "model",
    "model_stream_cut": "model",
    "malformed_output": "model",
    "budget_spent": "budget",
    "no_proposal": "runtime",
    "edit_refused": "gate",
    "tests_failed": "validation",
    "regression": "validation",
    "interrupted": "tool",
    "internal": "tool",
}


class Failure(PatchlabError):
    """Ends an attempt. Its code is one of the classes above."""

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        assert code in LAYERS
        super().__init__(code, message, hint)
