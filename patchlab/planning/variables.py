"""Keeping keys and logins out of the variables that a container gets."""

import re
from collections.abc import Collection, Mapping, Sequence

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.evidence.redaction import MARK, SECRET_NAME, redactor
from patchlab.gateway.gateway import Gateway
from patchlab.gateway.index_settings import INDEX_VARIABLES
from patchlab.gateway.policy import Policy
from patchlab.planning.plan import Plan
from patchlab.records.lab import SandboxRecord
from patchlab.tools.manifest import Manifest

_MIN_KEY_LENGTH = 12  # Local servers take any word for a key, and that word may be a model's name too.
_SECRET_FIELD = re.compile(
    r"""((?:api[_-]?key|token|secret|password|authorization)"\s*:\s*")[^"{]{8,}(?=")""", re.IGNORECASE
)


def without_keys(variables: Mapping[str, str], policy: Policy) -> dict[str, str]:
    """With placeholders for the gateway's keys, under whatever name or inside whatever text they are."""
    changed = dict(variables)
    for key in policy.keys:
        if len(key.value) >= _MIN_KEY_LENGTH:
            changed = {name: value.replace(key.value, key.rule.placeholder_value) for name, value in changed.items()}
    return changed | {
        key.rule.variable: key.rule.placeholder_value for key in policy.keys if key.rule.variable in changed
    }


def install_variables(context: Context, given: Mapping[str, str], *, secrets: bool) -> dict[str, str]:
    """Install scripts have the open network. A secret's variable stays set, since a file may name it."""
    variables = without_index_logins(given)
    if secrets:
        return variables
    hide = redactor([*context.environment.items(), *given.items()])
    return {
        name: _SECRET_FIELD.sub(r"\1withheld", hide(value)).replace(MARK, "withheld")
        for name, value in variables.items()
    }


def refuse_embedded_keys(
    manifest: Manifest, policy: Policy, variables: Mapping[str, str], given: Collection[str]
) -> None:
    """A variable that is passed on without -e must not contain a key."""
    credentials = {*manifest.authentication.variable_names, *filter(SECRET_NAME.search, manifest.passed_variables)}
    for name in _holding_secrets(variables, policy):
        if name not in given and name not in credentials:
            raise PatchlabError(
                "embedded_key",
                f"{name} has a key or a password inside it, which the gateway cannot keep out of the sandbox.",
                f"Put that in a variable that {manifest.display_name} takes keys from, or pass -e {name} to let it in.",
            )


def warn_of_unbrokered(
    context: Context, manifest: Manifest, policy: Policy, variables: Mapping[str, str], others: Sequence[str]
) -> None:
    """`others` are the credentials that are not variables."""
    brokered = {key.rule.variable for key in policy.keys}
    bare = {name for name in manifest.authentication.variable_names if variables.get(name) and name not in brokered}
    if names := [*bare | {*_holding_secrets(variables, policy)}, *others]:
        context.warn(
            "credentials_not_brokered",
            f"The gateway cannot broker these, so the sandbox holds them: {name_some(names)}",
        )


def _holding_secrets(variables: Mapping[str, str], policy: Policy) -> list[str]:
    left = without_keys(variables, policy)
    for key in policy.keys:
        left = {name: value.replace(key.rule.placeholder_value, "") for name, value in left.items()}
    # A run's token budget is named like a secret, but is only a number.
    left = {name: value for name, value in without_index_logins(left).items() if not value.isdigit()}
    hide = redactor(left.items())
    return [name for name, value in left.items() if hide(value) != value or _SECRET_FIELD.search(value)]


def without_index_logins(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: re.sub(r"(?<=://)[^\s/]*@", "", value) if name in INDEX_VARIABLES else value
        for name, value in variables.items()
    }


def given_variables(plan: Plan, previous: SandboxRecord | None = None) -> dict[str, str]:
    """The values for -e. No record holds them, so an inherited one comes from the lab's last container."""
    context, given, names = plan.context, plan.request.variables, plan.options.variables
    inherited, values = set(names) - given.keys(), dict[str, str | None]()
    if inherited and previous and (state := context.engine.containers.state(previous.container)):
        values = {name: state.environment.get(name) for name in inherited}
        if previous.gateway:
            placeholders = {key.placeholder_value for key in plan.tool.manifest.keys}
            values = {name: value for name, value in values.items() if value not in placeholders}
            values |= Gateway(context.engine, previous.gateway).held_keys()
    values |= given
    found = {name: context.environment.get(name) if values.get(name) is None else values[name] for name in names}
    if unset := [name for name, value in found.items() if value is None]:
        context.warn(
            "variable_unset", f"Not set, so not passed to the sandbox (-e NAME=VALUE sets one): {name_some(unset)}"
        )
    return {name: value for name, value in found.items() if value is not None}
