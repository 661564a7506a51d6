"""Taking secrets out of a report before it is written."""

import re
from collections.abc import Callable, Iterable

from msgspec import structs

from patchlab.evidence.report import Report

MARK = "[redacted]"

SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)(PASS|AUTH|PAT)$", re.IGNORECASE)
_SHORTEST = 6
_SHAPES = (
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----[\w\s+/=:,\\-]*",
    r"\b(?:sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|npm_\w{30,}|xox[abprs]-[\w-]{10,})",
    r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]+)",
    r"(?<=Bearer )[\w.~+/=-]{16,}",
    r"(?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)",
)


def redactor(variables: Iterable[tuple[str, str]], found: Iterable[str] = ()) -> Callable[[str], str]:
    """It hides the values of variables that are named like secrets, those `found`, and what is shaped like a key."""
    values = {value for name, value in variables if SECRET_NAME.search(name) and len(value) >= _SHORTEST}
    values |= {value for value in found if len(value) >= _SHORTEST}
    pattern = re.compile("|".join([*map(re.escape, sorted(values, key=len, reverse=True)), *_SHAPES]))
    return lambda text: pattern.sub(MARK, text)


def redacted(report: Report, redact: Callable[[str], str]) -> Report:
    return structs.replace(
        report,
        title=redact(report.title),
        reason=redact(report.reason),
        task=redact(report.task),
        diff=redact(report.diff),
        verifier_diff=redact(report.verifier_diff),
        weakened=[*map(redact, report.weakened)],
        accept=[*map(redact, report.accept)],
        accepted=[*map(redact, report.accepted)],
        changed_tests=[
            structs.replace(
                c, id=redact(c.id), new_id=c.new_id and redact(c.new_id), old=redact(c.old), new=redact(c.new)
            )
            for c in report.changed_tests
        ],
        fallbacks=[structs.replace(one, detail=redact(one.detail)) for one in report.fallbacks],
        notes=[*map(redact, report.notes)],
        files=[structs.replace(one, path=redact(one.path)) for one in report.files],
        commands=[structs.replace(one, text=redact(one.text)) for one in report.commands],
        diagnoses=[structs.replace(one, message=redact(one.message)) for one in report.diagnoses],
        runs=[structs.replace(one, output=redact(one.output)) for one in report.runs],
        tests=[structs.replace(one, id=redact(one.id), message=redact(one.message)) for one in report.tests],
    )
