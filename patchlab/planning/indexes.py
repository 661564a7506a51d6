"""Which package indexes a lab's containers use, and how they get to them."""

from collections.abc import Mapping
from dataclasses import replace

from patchlab.engine.container_request import ContainerRequest
from patchlab.errors import PatchlabError
from patchlab.gateway.gateway import ensure_gateway_image
from patchlab.gateway.index_probe import IndexProbe, learn_indexes
from patchlab.gateway.index_settings import find_indexes
from patchlab.gateway.indexes import Indexes
from patchlab.gateway.policy import Policy, open_policy, with_indexes
from patchlab.planning.plan import Plan
from patchlab.planning.project_setup import ProjectSetup
from patchlab.sandbox.spec import SandboxSpec


def resolve_indexes(
    plan: Plan, policy: Policy | None, setup: ProjectSetup, spec: SandboxSpec, given: Mapping[str, str]
) -> tuple[Policy | None, Indexes]:
    """A sandbox's policy with its indexes, and the settings that name the user's own."""
    if plan.options.network == "none" or not plan.sees_later_code:
        return policy, Indexes()
    own = find_indexes(plan.context, given)
    if plan.options.network == "open":
        if brokering := brokering_policy(plan, own):
            policy = replace(brokering, host_ports=[*{*brokering.host_ports, *(policy.host_ports if policy else ())}])
        return policy, own
    assert policy
    probe = IndexProbe(
        request=ContainerRequest(f"{spec.name}-asking", spec.owner, setup.image, [], spec.user, limits=spec.limits),
        home=plan.tool.manifest.home,
        own=own,
        denied=policy.denied,
        also=setup.managers & {"yarn"},
        from_project=setup.own_image,
    )
    return with_indexes(policy, own, learn_indexes(plan.context, probe, afresh=plan.request.rebuild)), own


def brokering_policy(plan: Plan, own: Indexes) -> Policy | None:
    """For a container with the open network, if the user's indexes have logins or are on this machine."""
    if not own.need_gateway:
        return None
    try:
        ensure_gateway_image(plan.context, rebuild=False)
        return with_indexes(open_policy(plan.context), own)
    except PatchlabError as error:
        if error.code not in ("build_failed", "image_unavailable", "invalid_proxy"):
            raise
        plan.context.warn(
            "no_index_gateway",
            f"{error.message} So there is no gateway to your indexes that need a login or are on this machine.",
        )
        return None
