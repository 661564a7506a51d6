"""Starts mini-swe-agent in a sandbox. It has no default model, so this takes one from the key's own list."""

import os
import sys
from typing import Any

import litellm
import model_lists
from minisweagent.run import mini

_STEPS_WITH_NO_PRICE = 100
_merge = mini.recursive_merge


def with_default_model(*parts: Any) -> Any:
    """Mini calls this once, on its settings files and flags."""
    settings = _merge(*parts)
    model, agent = settings["model"], settings["agent"]
    name = model_lists.first_with_key(["anthropic", "openai", "gemini"])
    if model.get("model_name") or os.environ.get("MSWEA_MODEL_NAME") or not name:
        return settings

    def has_price(one: str) -> bool:
        return one in litellm.model_cost or f"{name}/{one}" in litellm.model_cost

    try:
        chosen = model_lists.default_model(model_lists.litellm_provider(name), has_price)
    except model_lists.NoDefault as error:
        sys.exit(f"{error} Set MSWEA_MODEL_NAME to {name}/NAME.")
    model["model_name"] = f"{name}/{chosen}"
    print(f"The model is {name}/{chosen}.", file=sys.stderr)
    if not has_price(chosen):  # Mini would end at the first answer.
        model["cost_tracking"] = "ignore_errors"
        agent["step_limit"] = agent.get("step_limit") or _STEPS_WITH_NO_PRICE
        print(f"Its price is unknown, so the limit is {agent['step_limit']} steps, and not a cost.", file=sys.stderr)
        if name == "openai":  # Its newer models take tools only through this API.
            model.setdefault("model_class", "litellm_response")
    return settings


mini.recursive_merge = with_default_model
try:
    mini.app(prog_name="mini")
except litellm.NotFoundError as error:
    if error.llm_provider not in model_lists.PROVIDERS:
        raise
    sys.exit(f"{error}\n{model_lists.usable_models(model_lists.litellm_provider(error.llm_provider))}")
