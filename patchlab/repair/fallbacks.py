"""Going on with the next model when one cannot answer. All of them share the one budget."""

import logging
from collections.abc import Callable

from patchlab.repair.budget import Budget
from patchlab.repair.endpoints import NoKey, endpoint_of, has_key, model_jobs
from patchlab.repair.evidence import Evidence, Fallback, without_secrets
from patchlab.repair.failures import LAYERS, Failure

log = logging.getLogger(__name__)


def with_fallbacks(budget: Budget, evidence: Evidence, work: Callable[[], None]) -> None:
    """Do the work again with each further model, for as long as the model or its server is what fails."""
    report = evidence.report
    while True:
        try:
            if report.settings.fallbacks:
                endpoint_of(budget.job)
            return work()
        except (Failure, NoKey) as error:
            reason = "no_key" if isinstance(error, NoKey) else error.code
            others = model_jobs(report.settings)[len(report.fallbacks) + 1 :]
            if LAYERS.get(reason, "model") != "model" or not any(map(has_key, others)):
                raise
            failed, budget.job = budget.job.model or "The default model", others[0]
            fallback = Fallback(failed=failed, model=str(others[0].model), reason=reason, detail=error.message)
            report.fallbacks.append(fallback)
            evidence.note("fell_back", fallback=fallback)
            log.info("%s", without_secrets(str(fallback)))
