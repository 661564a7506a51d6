"""Starts aider in a sandbox, with a default model from the key's own list in place of aider's fixed ones."""

import os
import sys
from dataclasses import replace
from typing import Any

import model_lists
from aider import main, models, onboarding

_send = models.Model.send_completion


def default_model() -> str | None:
    """Aider calls this only if no flag, variable or settings file names a model."""
    if not (name := model_lists.first_with_key(["openrouter", "anthropic", "deepseek", "openai", "gemini"])):
        return None
    provider = model_lists.litellm_provider(name)
    if name == "openrouter" and onboarding.check_openrouter_tier(os.environ[provider.key_variable]):
        provider = replace(provider, families=("openrouter/free", ".+:free"), unlisted="openrouter/free")
    try:
        model = model_lists.default_model(provider)
    except model_lists.NoDefault as error:
        sys.exit(f"{error} Set AIDER_MODEL to {name}/NAME.")
    full_name = f"{name}/{model}"
    if all(one.name != full_name for one in models.MODEL_SETTINGS):
        # Aider would take it for a weak model, and send a temperature, which newer models refuse.
        settings = models.ModelSettings(full_name, "diff", use_repo_map=True, use_temperature=False)
        settings.extra_params = {"max_tokens": 32_000} if name == "anthropic" else None  # LiteLLM would say 4,096.
        models.MODEL_SETTINGS.append(settings)
    return full_name


def send(*arguments: Any, **keywords: Any) -> Any:
    try:
        return _send(*arguments, **keywords)
    except models.litellm.NotFoundError as error:
        if error.llm_provider in model_lists.PROVIDERS:
            error.message += f"\n{model_lists.usable_models(model_lists.litellm_provider(error.llm_provider))}"
        raise


onboarding.try_to_select_default_model = default_model
models.Model.send_completion = send
sys.argv[0] = "aider"
sys.exit(main.main())
