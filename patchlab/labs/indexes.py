"""Which package indexes a lab's containers use, and how they get to them."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from patchlab.engine import containers
from patchlab.errors import PatchlabError
from patchlab.gateway.index_settings import find_indexes
from patchlab.gateway.indexes import Indexes
from patchlab.gateway.learning import Inquiry, learn_indexes
from patchlab.gateway.lifecycle import ensure_gateway_image
from patchlab.gateway.policy import Policy, open_policy, with_indexes
from patchlab.labs.environment import Environment
from patchlab.labs.plan import Plan

log = logging.getLogger(__name__)


def open_indexes(
    plan: Plan, policy: Policy | None, environment: Environment, request: containers.Request, given: Mapping[str, str]
) -> tuple[Policy | None, Indexes]:
    """A sandbox's policy with its indexes, and the settings that name the user's own."""
    if plan.options.network == "none" or not plan.opens_indexes:
        return policy, Indexes()
    own = find_indexes(given)
    if plan.options.network == "open":
        if brokering := brokering_policy(plan, own):
            return replace(
                brokering, host_ports=[*{*brokering.host_ports, *(policy.host_ports if policy else ())}]
            ), own
        return policy, own
    assert policy
    inquiry = Inquiry(
        request=replace(request, name=f"{request.name}-asking", image=environment.image, hosts={}),
        home=plan.tool.manifest.home,
        own=own,
        denied=policy.denied,
        also=environment.managers & {"yarn"},
        from_project=environment.own_image,
    )
    return with_indexes(policy, own, learn_indexes(inquiry, plan.configuration, afresh=plan.order.rebuild)), own


def brokering_policy(plan: Plan, own: Indexes) -> Policy | None:
    """For a container with the open network, if the user's indexes have logins or are on this machine."""
    if not own.need_gateway:
        return None
    try:
        ensure_gateway_image(plan.configuration, rebuild=False)
        return with_indexes(open_policy(), own)
    except PatchlabError as error:
        if error.code not in ("build_failed", "image_unavailable", "invalid_proxy"):
            raise
        log.warning(
            "%s So there is no gateway to your indexes that need a login or are on this machine.", error.message
        )
        return None
