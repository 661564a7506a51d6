"""What a tool's sandbox may reach, and the credentials and variables that it holds."""

from dataclasses import dataclass, field, replace

from patchlab.engine.container_request import VolumeMount
from patchlab.gateway.indexes import Indexes
from patchlab.gateway.policy import Policy
from patchlab.planning.indexes import resolve_indexes
from patchlab.planning.plan import Plan
from patchlab.planning.policy import make_policy, warn_of_redirected
from patchlab.planning.project_setup import ProjectSetup
from patchlab.planning.user_setup import ChosenSetup, choose_setup, with_servers
from patchlab.planning.variables import given_variables, warn_of_unbrokered, without_index_logins, without_keys
from patchlab.records.lab import SandboxRecord
from patchlab.sandbox.login import login_volume
from patchlab.sandbox.spec import SandboxSpec
from patchlab.tools.credentials import Credentials, gather_credentials


@dataclass(frozen=True, repr=False)
class ToolAccess:
    login: VolumeMount | None
    credentials: Credentials
    policy: Policy | None
    given: dict[str, str]  # The values for -e.
    keyless: dict[str, str]  # The same, with placeholders for the keys that are brokered.
    passed: dict[str, str]  # The variables that the manifest passes on, likewise.
    user_setup: ChosenSetup
    indexes: Indexes = field(default_factory=Indexes)
    variables: dict[str, str] = field(default_factory=dict)  # All that the sandbox gets, once its indexes are known.


def check_access(plan: Plan, previous: SandboxRecord | None = None) -> ToolAccess:
    """This needs no image, so a mistake is found before any is built. `previous` is the lab's last sandbox."""
    context, manifest = plan.context, plan.tool.manifest
    login = login_volume(context, manifest)
    credentials = gather_credentials(context, plan.tool, logged_in=bool(login), given=plan.options.variables)
    given = given_variables(plan, previous)
    variables = credentials.variables | given
    policy = make_policy(plan, variables)
    setup = plan.user_setup or choose_setup(plan, may_ask=False)
    if not (policy and policy.filtering):
        return ToolAccess(login, credentials, policy, given, given, credentials.variables, setup)
    others = [*map(str, credentials.files.values()), *([f"the login of {manifest.name}"] if login else [])]
    warn_of_unbrokered(context, manifest, policy, variables, others)
    if policy.keys and previous and (state := context.engine.containers.state(previous.container)):
        warn_of_redirected(context, policy, variables, state.environment)
    keyless, passed = without_keys(given, policy), without_keys(credentials.variables, policy)
    return ToolAccess(login, credentials, with_servers(policy, setup.servers), given, keyless, passed, setup)


def with_package_indexes(access: ToolAccess, plan: Plan, setup: ProjectSetup, spec: SandboxSpec) -> ToolAccess:
    passed, keyless = access.passed, access.keyless
    policy, indexes = resolve_indexes(plan, access.policy, setup, spec, keyless)
    if policy and policy.filtering:
        passed, keyless = without_index_logins(passed), without_index_logins(keyless)
        # `resume` takes -e's values from the last containers, and the gateway adds to some of them.
        policy = replace(policy, held=access.given)
    variables = indexes.variables | passed | setup.variables | keyless
    return replace(access, policy=policy, indexes=indexes, variables=variables)
