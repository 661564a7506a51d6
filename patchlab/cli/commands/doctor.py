import dataclasses

from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.output import answer, answer_json
from patchlab.labs.doctor import examine

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@patchlab_command()
@json_option
def command(as_json: bool) -> int:
    """Check git, Podman and your settings, and say how to put right whatever is wrong."""
    findings = list(examine())
    if as_json:
        answer_json([{"check": check, **dataclasses.asdict(finding)} for check, finding in findings])
    else:
        for _, finding in findings:
            answer(f"{finding.status:8} {finding.message}", _COLOURS[finding.status])
            if finding.fix:
                answer(f"{'':8} {finding.fix}")
    return 1 if any(finding.status == "problem" for _, finding in findings) else 0
