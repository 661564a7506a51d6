"""What a new sandbox may reach, and the variables that it holds."""

from dataclasses import dataclass, field, replace

from patchlab.engine import containers
from patchlab.gateway.indexes import Indexes
from patchlab.gateway.policy import Policy
from patchlab.labs.environment import Environment
from patchlab.labs.indexes import open_indexes
from patchlab.labs.plan import Plan
from patchlab.labs.policy import make_policy, warn_of_redirected
from patchlab.labs.variables import warn_of_unbrokered, without_index_logins, without_keys
from patchlab.records.lab import Lab
from patchlab.tools.credentials import Credentials


@dataclass(frozen=True, repr=False)
class Access:
    policy: Policy | None
    given: dict[str, str]  # The values for -e.
    keyless: dict[str, str]  # The same, with placeholders for the keys that are brokered.
    passed: dict[str, str]  # The variables that the manifest passes on, likewise.
    indexes: Indexes = field(default_factory=Indexes)
    variables: dict[str, str] = field(default_factory=dict)  # All that the sandbox gets, once its indexes are known.


def check_access(lab: Lab, plan: Plan, credentials: Credentials, given: dict[str, str], *, logged_in: bool) -> Access:
    """This needs no image, so a mistake is found before any is built."""
    manifest, variables = plan.tool.manifest, credentials.variables | given
    policy = make_policy(plan, variables)
    if not (policy and policy.filtering):
        return Access(policy, given, given, credentials.variables)
    others = [*map(str, credentials.files.values()), *([f"the login of {manifest.name}"] if logged_in else [])]
    warn_of_unbrokered(manifest, policy, variables, others)
    if policy.keys and lab.sandbox and (previous := containers.state(lab.sandbox.container)):
        warn_of_redirected(policy, variables, previous.environment)
    return Access(policy, given, without_keys(given, policy), without_keys(credentials.variables, policy))


def open_access(access: Access, plan: Plan, environment: Environment, request: containers.Request) -> Access:
    """With the package indexes."""
    passed, keyless = access.passed, access.keyless
    policy, indexes = open_indexes(plan, access.policy, environment, request, keyless)
    if policy and policy.filtering:
        passed, keyless = without_index_logins(passed), without_index_logins(keyless)
        # `resume` takes -e's values from the last containers, and the gateway adds to some of them.
        policy = replace(policy, held=access.given)
    variables = indexes.variables | passed | environment.variables | keyless
    return replace(access, policy=policy, indexes=indexes, variables=variables)
