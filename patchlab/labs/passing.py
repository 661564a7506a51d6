"""A lab for one unattended run of a tool. It is never made ready, so it has no branch and leaves nothing behind."""

from collections.abc import Iterator
from contextlib import contextmanager

from patchlab.labs.destroy import discard
from patchlab.labs.plan import Plan
from patchlab.labs.refresh import store_of
from patchlab.records import catalogue
from patchlab.records.lab import Lab
from patchlab.sandbox.result import Collector, Result
from patchlab.workspace.store import Store


@contextmanager
def passing_lab(lender: Store, plan: Plan) -> Iterator[Lab]:
    with catalogue.new_lab(None, plan.configuration.branch_prefix, plan.options) as lab:
        try:
            store_of(lab).create()
            store_of(lab).borrow(lender.path / "objects")
            yield lab
        finally:
            discard(lab)


def hand_back(lab: Lab, plan: Plan, lender: Store) -> Result | None:
    """The stopped sandbox's workspace, with its objects put into the lender's store."""
    assert lab.sandbox
    collector = Collector(
        store_of(lab), lab.sandbox, lab.id, plan.configuration.return_limits, lab.sandbox.baseline, None
    )
    result = collector.from_stopped(afresh=False)
    lender.adopt(store_of(lab))
    return result
