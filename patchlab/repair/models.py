"""Models, through their makers' client libraries, with every call metered and traced."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anthropic
import httpx2
import openai
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_openai import ChatOpenAI

from patchlab.repair.budget import Budget
from patchlab.repair.endpoints import endpoint_of
from patchlab.repair.evidence import Evidence
from patchlab.repair.failures import Failure

_RETRIES = 2
_SILENT_SECONDS = 300
_CHECK_TOKENS = 16
_BY_STATUS = {
    401: ("model_auth", "Check the key."),
    403: ("model_auth", "Check the key, and that `patchlab network` shows no refusal."),
    404: ("model_not_found", "Check --model and --base-url."),
    429: ("model_rate_limit", "Wait, or check the account's quota."),
}


class _Meter(BaseCallbackHandler):
    raise_error = True

    def __init__(self, budget: Budget, evidence: Evidence, longest_answer: int, *, counted: bool) -> None:
        self._budget, self._evidence, self._longest_answer, self._counted = budget, evidence, longest_answer, counted
        self._prompt_tokens, self._traced = 0, set[str]()

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **given: Any) -> None:
        tools = json.dumps(given.get("invocation_params", {}).get("tools", ""), default=str)
        self._budget.lock.acquire()
        try:
            self._prompt_tokens = count_tokens_approximately(messages[0]) + len(tools) // 4
            self._budget.allow(self._prompt_tokens, self._longest_answer)
        except BaseException:
            self._budget.lock.release()
            raise
        new = [{"role": one.type, "text": str(one.text)} for one in messages[0] if one.text not in self._traced]
        self._traced |= {one.text for one in messages[0]}
        self._evidence.note("model_asked", messages=new)

    def on_llm_new_token(self, token: Any, **given: Any) -> None:
        self._budget.seconds_left()

    def on_llm_error(self, error: BaseException, **given: Any) -> None:
        self._budget.lock.release()

    def on_llm_end(self, response: LLMResult, **given: Any) -> None:
        generation = response.generations[0][0]
        assert isinstance(generation, ChatGeneration) and isinstance(generation.message, AIMessage)
        answer, usage = generation.message, self._budget.usage
        if counts := answer.usage_metadata:
            cache = counts.get("input_token_details", {})
            cached, to_cache = cache.get("cache_read") or 0, cache.get("cache_creation") or 0
            self._budget.spend(counts["input_tokens"], counts["output_tokens"], cached, to_cache)
        else:
            self._budget.spend(self._prompt_tokens, count_tokens_approximately([answer]))
            usage.estimated = True
        usage.responses += self._counted
        self._budget.lock.release()
        ending = answer.response_metadata.get("finish_reason") or answer.response_metadata.get("stop_reason")
        self._traced.add(answer.text)
        facts = {"text": str(answer.text), "calls": answer.tool_calls, "ending": ending, "usage": usage}
        self._evidence.note("model_answered", **facts)
        if not ending:
            raise _cut()


def connect(budget: Budget, evidence: Evidence, *, for_check: bool = False) -> BaseChatModel:
    endpoint, longest = endpoint_of(budget.job), _CHECK_TOKENS if for_check else budget.job.max_answer_tokens
    settings: dict[str, Any] = {
        "model": endpoint.model,
        "base_url": endpoint.url,
        "api_key": os.environ.get(endpoint.key_variable, "").strip() or "none",
        "max_tokens": longest,
        "max_retries": _RETRIES,
        "timeout": min(budget.seconds_left(), _SILENT_SECONDS),
        "streaming": True,
        "stream_usage": True,
        "callbacks": [_Meter(budget, evidence, longest, counted=not for_check)],
    }
    return ChatAnthropic(**settings) if endpoint.kind == "anthropic" else ChatOpenAI(**settings)


def check_live(budget: Budget, evidence: Evidence) -> None:
    """Only a real answer proves the key, the model and the quota, on every kind of server."""
    with as_failures(budget):
        connect(budget, evidence, for_check=True).invoke("Say OK.")


@contextmanager
def as_failures(budget: Budget) -> Iterator[None]:
    try:
        yield
    except (openai.APIStatusError, anthropic.APIStatusError) as error:
        status = error.status_code
        other = ("model_request", "") if 400 <= status < 500 else ("model_server", "Try again later.")
        code, hint = _BY_STATUS.get(status, other)
        raise Failure(code, f"The model's server answered {status}: {error.message[:500]}", hint) from error
    except (openai.APIConnectionError, anthropic.APIConnectionError, httpx2.TransportError) as error:
        budget.seconds_left()
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, httpx2.TransportError):
            cause = cause.__cause__
        if isinstance(cause, httpx2.RemoteProtocolError | httpx2.ReadError):
            raise _cut() from error
        message = f"The model's server cannot be reached: {cause}."
        raise Failure("model_unreachable", message, "Check --base-url, and the lab's --network.") from error
    except openai.APIError as error:
        raise Failure("model_server", f"The model's server failed: {error.message[:500]}", "Try again.") from error
    except json.JSONDecodeError as error:
        raise Failure("malformed_output", "The model's server sent something that is not JSON.") from error
    except ValueError as error:
        if "No generation" not in str(error):
            raise
        raise _cut() from error


def _cut() -> Failure:
    return Failure("model_stream_cut", "The model's answer broke off before its end.", "Try again.")
