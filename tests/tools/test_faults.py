"""Reading a tool's fault from its output. The bundled tools' lines are what they printed for a scripted server."""

import pytest

from patchlab.evidence.redaction import redactor
from patchlab.tools.discovery import discover
from patchlab.tools.faults import Fault, explained, provider_fault
from tests.support.user import here

pytestmark = pytest.mark.pure

RETRYING = "Attempt 9 failed with status 429. Retrying with backoff...\n" + "    at run (file.js:1:1)\n" * 10 + "}\n"
GAVE_UP = "Failed to get response from the AI model; retried 5 times (total retry wait time: 5.00 seconds) Last error:"


def read(output, tool="shell", prompt=""):
    manifest = discover(here(), (), tool).choose(tool).manifest
    return provider_fault(manifest, output, prompt, redactor([("SOME_KEY", "made-up-key")]))


@pytest.mark.parametrize(
    ("tool", "output", "reason"),
    [
        ("claude", "Failed to authenticate. API Error: 401 Not you.", "auth"),
        ("claude", "API Error: Request rejected (429) · Not now.", "rate_limit"),
        ("claude", "API Error: Connection to the API was lost (ECONNRESET).", "outage"),
        ("codex", "ERROR: unexpected status 401 Unauthorized: Not you.", "auth"),
        ("codex", "ERROR: exceeded retry limit, last status: 429 Too Many Requests", "rate_limit"),
        ("codex", "ERROR: stream disconnected before completion: Transport error", "outage"),
        ("aider", "litellm.AuthenticationError: AuthenticationError: OpenAIException - Not you.", "auth"),
        ("aider", "litellm.RateLimitError: RateLimitError: OpenAIException - Not now.", "rate_limit"),
        ("aider", "litellm.APIConnectionError: APIConnectionError: OpenAIException - peer closed ", "outage"),
        ("gemini", 'An unexpected critical error occurred: {"type":"error"} (Status: 401)', "auth"),
        ("gemini", f"{RETRYING}Operation cancelled.", "rate_limit"),
        ("gemini", "An unexpected critical error occurred: terminated", "outage"),
        ("copilot", "Authentication failed with provider at http://127.0.0.1:8642/v1 (HTTP 401).", "auth"),
        ("copilot", f"{GAVE_UP} 429 Not now.", "rate_limit"),
        ("copilot", f"{GAVE_UP} Failed native model HTTP request: error decoding response body", "outage"),
        ("qwen", "Retrying in 120s (attempt 2/10): [API Error: 429 Not now.]", "rate_limit"),
        ("kimi", "error: failed to run prompt: provider.auth_error: 401 Not you.", "auth"),
        ("kimi", "error: failed to run prompt: provider.rate_limit: 429 Not now.", "rate_limit"),
        ("kimi", "error: failed to run prompt: provider.connection_error: terminated", "outage"),
        ("mini-swe-agent", "Retrying <unknown> in 16 seconds as it raised RateLimitError: Not now.", "rate_limit"),
        ("mini-swe-agent", "Retrying <unknown> in 60 seconds as it raised InternalServerError: Connection", "outage"),
    ],
)
def test_a_manifest_knows_its_tools_words_even_before_its_last_line(tool, output, reason):
    fault = read(f"{output}\nBye.\n", tool)
    assert (fault.reason, fault.is_certain) == (reason, True)
    assert not read(output + "\nRunning the suite." * 4, tool).is_certain


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("\x1b[31mHTTP/1.1 401\x1b[0m\r\n", "auth"),
        ("Error code: 429 - insufficient_quota", "rate_limit"),
        ("status 503\nstatus 401", "auth"),
        ("overloaded_error", "outage"),
        ("FAILED tests/test_retry.py::test_it - Error: 429", None),
        ("AssertionError: status 401 is not 200", None),
        ("E   ConnectionError: refused", None),
        ("Error in client.py:429, after 401 ms and 503 files", None),
        ("Handle   the error 429", None),
        ("", None),
    ],
)
def test_common_words_name_a_fault_unless_they_are_the_tests_or_the_prompts(output, reason):
    fault = read(output, prompt="Task:\nHandle the error 429\n")
    assert (fault and fault.reason) == reason


def test_common_words_are_certain_only_at_the_end_and_a_key_is_not_quoted():
    assert not read("Error 429\nRunning the suite.").is_certain
    fault = read(f"{'x' * 1000} Error 401 for made-up-key")
    assert fault.is_certain and fault.detail.endswith("Error 401 for [redacted]") and len(fault.detail) <= 300


@pytest.mark.parametrize(
    ("output", "is_fault"),
    [
        ("I added a retry for HTTP 429, but two checks still fail.", False),
        ("WARNING uploader: got status 429, sleeping", False),
        ("INFO:uploader:rate limited", False),
        ("The client now survives a connection reset.", False),
        ("API error: 429 Too Many Requests", True),
        ("Rate limit reached for this model", True),
        ("openai.APIError: the model is overloaded", True),
        ("curl: (22) The requested URL returned error: 401", True),
    ],
)
def test_prose_and_logs_that_mention_a_fault_are_none(output, is_fault):
    fault = read(output)
    assert (fault.is_certain, explained(Fault("no_result", ""), fault, []).is_providers) == (is_fault, is_fault)
    assert explained(Fault("tool_failed", ""), fault, []).is_providers


def test_common_words_are_not_certain_if_the_task_is_about_such_errors():
    assert not read("Error: 429", prompt="Retry when we are rate limited").is_certain
    assert read("Error: 401", prompt="Retry when we are rate limited").is_certain


@pytest.mark.parametrize("pattern", ["(", "a|"])
def test_a_pattern_that_is_broken_or_matches_anything_is_refused(user, pattern):
    user.add_tool("odd", f"faults: {{auth: '{pattern}'}}\n")
    assert "the fault auth must be" in next(iter(discover(here()).broken.values())).message
