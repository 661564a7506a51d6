"""Models, through their makers' client libraries, with every call metered and traced."""

import json
import logging
import os
import re
import time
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
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_openai import ChatOpenAI

from patchlab.repair.budget import Budget
from patchlab.repair.endpoints import endpoint_of
from patchlab.repair.evidence import Evidence
from patchlab.repair.failures import Failure
from patchlab.repair.model_lists import PROVIDERS, usable_models

log = logging.getLogger(__name__)

_RETRIES = 2
_PAUSES = (1, 4, 15)  # The seconds before each new try of an answer that failed after its status of 200.
_SILENT_SECONDS = 300
_CHECK_TOKENS = 16
_BY_STATUS = {
    401: ("model_auth", "Check the key."),
    403: ("model_auth", "Check the key, and that `patchlab network` shows no refusal."),
    404: ("model_not_found", "Check --model and --base-url."),
    429: ("model_rate_limit", "Wait, or check the account's quota."),
}


# The status that an error in a stream stands for, by its type or code. Any other is the server's own fault.
_IN_STREAM = {
    r"authentication_error|invalid_api_key": 401,
    r"permission_error": 403,
    r"not_found": 404,
    r"rate_limit": 429,
    r"invalid_|_too_large|context_length|billing_error|insufficient_quota|policy": 400,
}


class _Passing(Failure):
    """An answer that failed on its way, and may not the next time."""


class _Retrying(BaseChatModel):
    """The makers' libraries retry only until an answer starts. Each new try here is metered as a call of its own."""

    budget: Any = None

    def generate(self, *arguments: Any, **keywords: Any) -> LLMResult:
        pauses = iter(_PAUSES)
        while True:
            try:
                with _as_failures(self.budget):
                    return super().generate(*arguments, **keywords)
            except _Passing as failure:
                if (pause := next(pauses, None)) is None or pause >= self.budget.seconds_left():
                    raise
                log.info("%s Trying again in %g s.", failure.message, pause)
                time.sleep(pause)


class _Anthropic(_Retrying, ChatAnthropic):
    def bind_tools(self, tools: Any, **keywords: Any) -> Any:
        """The newer models refuse a request that forces a tool call."""
        return super().bind_tools(tools, **{**keywords, "tool_choice": None})


class _OpenAI(_Retrying, ChatOpenAI):
    def _stream(self, *arguments: Any, **keywords: Any) -> Iterator[ChatGenerationChunk]:
        """LangChain calls the newer models through the Responses API, and makes a ValueError of its streams' errors."""
        try:
            yield from super()._stream(*arguments, **keywords)
        except json.JSONDecodeError:
            raise
        except ValueError as error:
            raise _failed_in_stream(self.budget, str(error), str(error)) from error


class _Meter(BaseCallbackHandler):
    raise_error = True

    def __init__(self, budget: Budget, evidence: Evidence, longest_answer: int, *, counted: bool) -> None:
        self._budget, self._evidence, self._longest_answer, self._counted = budget, evidence, longest_answer, counted
        self._prompt_tokens, self._traced, self._streamed = 0, set[str](), 0

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **given: Any) -> None:
        tools = json.dumps(given.get("invocation_params", {}).get("tools", ""), default=str)
        self._budget.lock.acquire()
        try:
            self._prompt_tokens = count_tokens_approximately(messages[0]) + len(tools) // 4
            self._streamed = 0
            self._budget.allow(self._prompt_tokens, self._longest_answer)
        except BaseException:
            self._budget.lock.release()
            raise
        new = [{"role": one.type, "text": str(one.text)} for one in messages[0] if one.text not in self._traced]
        self._traced |= {one.text for one in messages[0]}
        self._evidence.note("model_asked", messages=new)

    def on_llm_new_token(self, token: Any, **given: Any) -> None:
        self._streamed += 1
        self._budget.seconds_left()

    def on_llm_error(self, error: BaseException, **given: Any) -> None:
        if self._streamed:  # An answer that has started may be charged for.
            self._budget.spend(self._prompt_tokens, self._streamed)
            self._budget.usage.estimated = True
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
        ending = next(filter(None, map(answer.response_metadata.get, ("finish_reason", "stop_reason", "status"))), None)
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
        "api_key": (budget.job.with_key and os.environ.get(endpoint.key_variable, "").strip()) or "none",
        "max_tokens": longest,
        "max_retries": _RETRIES,
        "timeout": min(budget.seconds_left(), _SILENT_SECONDS),
        "streaming": True,
        "stream_usage": True,
        "callbacks": [_Meter(budget, evidence, longest, counted=not for_check)],
        "budget": budget,
    }
    return _Anthropic(**settings) if endpoint.kind == "anthropic" else _OpenAI(**settings)


def check_live(budget: Budget, evidence: Evidence) -> None:
    """Only a real answer proves the key, the model and the quota, on every kind of server."""
    connect(budget, evidence, for_check=True).invoke("Say OK.")


@contextmanager
def _as_failures(budget: Budget) -> Iterator[None]:
    try:
        yield
    except (openai.APIStatusError, anthropic.APIStatusError) as error:
        if error.status_code < 400:
            raise _failed_in_stream(budget, _kind_of(error.body), error.message) from error
        message = f"The model's server answered {error.status_code}: {error.message[:500]}"
        raise _by_status(budget, error.status_code, message) from error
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
        raise _failed_in_stream(budget, _kind_of(error.body), error.message) from error
    except json.JSONDecodeError as error:
        raise Failure("malformed_output", "The model's server sent something that is not JSON.") from error
    except ValueError as error:
        if "No generation" not in str(error):
            raise
        raise _cut() from error


def _kind_of(body: object) -> str:
    error = body.get("error", body) if isinstance(body, dict) else None
    return f"{error.get('type')} {error.get('code')}" if isinstance(error, dict) else ""


def _failed_in_stream(budget: Budget, kind: str, message: str) -> Failure:
    status = next((status for pattern, status in _IN_STREAM.items() if re.search(pattern, kind)), 500)
    failure = _by_status(budget, status, f"The model's server failed in its answer: {message[:500]}")
    return _Passing(failure.code, failure.message, failure.hint) if status in (429, 500) else failure


def _by_status(budget: Budget, status: int, message: str) -> Failure:
    other = ("model_request", "") if 400 <= status < 500 else ("model_server", "Try again later.")
    code, hint = _BY_STATUS.get(status, other)
    if status == 404 or "model_not_found" in message:  # OpenAI says 403 for a model that the key's project lacks.
        endpoint, (code, hint) = endpoint_of(budget.job), _BY_STATUS[404]
        if budget.job.with_key:
            hint = f"{hint} {usable_models(PROVIDERS[endpoint.kind].at(endpoint.url))}".strip()
    return Failure(code, message, hint)


def _cut() -> Failure:
    return _Passing("model_stream_cut", "The model's answer broke off before its end.", "Try again.")
