"""Creating a lab."""

import logging

from patchlab.engine.connection import load_client_meanwhile
from patchlab.errors import PatchlabError
from patchlab.labs.checkouts import filling_afterwards, forget_failed
from patchlab.labs.commits import publish
from patchlab.labs.context import keep_context
from patchlab.labs.destroy import discard
from patchlab.labs.launch import prepare_sandbox
from patchlab.labs.plan import Confirm, Order, Plan, make_plan
from patchlab.labs.refresh import refresh, store_of
from patchlab.labs.session import NeverStarted, run_session
from patchlab.records import catalogue
from patchlab.records.lab import Lab

log = logging.getLogger(__name__)


def create(order: Order, confirm: Confirm) -> Lab:
    plan = make_plan(order, confirm)
    load_client_meanwhile()
    with catalogue.new_lab(order.name, plan.configuration.branch_prefix, plan.options) as lab:
        try:
            with catalogue.editing(lab.id) as lab:
                store_of(lab).create()
                job = prepare_sandbox(lab, plan, refresh(lab, plan.sources, plan.options))
                _make_ready(lab)
        except BaseException:
            discard(lab)
            raise
        log.info("Sandbox created: %s", lab.id)
        try:
            with filling_afterwards(job):
                return run_session(lab, attached=order.mode == "attached", to_stderr=order.to_stderr)
        except NeverStarted:
            discard(lab)
            if not forget_failed(lab):
                raise
    return create(order, confirm)


def create_without_sandbox(plan: Plan) -> Lab:
    with catalogue.new_lab(plan.order.name, plan.configuration.branch_prefix, plan.options) as lab:
        try:
            with catalogue.editing(lab.id) as lab:
                store_of(lab).create()
                keep_context(lab, plan.order.context)
                lab.repositories = refresh(lab, plan.sources, plan.options).repositories
                _make_ready(lab)
        except BaseException:
            discard(lab)
            raise
    return lab


def _make_ready(lab: Lab) -> None:
    lab.ready = True
    catalogue.save(lab)
    publish(lab, quietly=True)
    for repository in lab.repositories:
        if repository.published is None:
            raise PatchlabError(
                "branch_refused",
                f"The branch {lab.branch} could not be made in {repository.root}.",
                f"If a branch is named '{lab.branch.partition('/')[0]}', rename it or set branch_prefix in "
                "configuration.yaml. Otherwise check that you can write to the repository.",
            )
