"""Noting the secrets that a sandbox gets from outside the repositories, so that none comes back onto a branch."""

from collections.abc import Iterable
from pathlib import Path

from patchlab.planning.access import ToolAccess
from patchlab.workspace import secret_parts
from patchlab.workspace.fingerprints import Fingerprints
from patchlab.workspace.store import Store


def note_given_secrets(store: Store, copied: Iterable[Path], access: ToolAccess) -> None:
    """`copied` are the files and folders of --copy and --context."""
    policy, credentials = access.policy, access.credentials
    if policy and policy.filtering:
        variables = {name: access.variables.get(name, "") for name in credentials.variables | access.given}
        for key in policy.keys:
            variables = {name: value.replace(key.rule.placeholder_value, "") for name, value in variables.items()}
        values = secret_parts.of_variables(variables)
    else:  # The logins of package indexes go in as well.
        values = secret_parts.of_variables(access.variables | access.indexes.files)
    values.update(*map(secret_parts.of_credentials, credentials.files.values()))
    values.update(*(secret_parts.of_copy(store.context, path) for path in copied))
    Fingerprints.load(store).add(store, values)
