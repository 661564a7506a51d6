from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@patchlab_command()
@json_option
def command(as_json: bool) -> int:
    """Check git, Podman and your settings, and say how to put right whatever is wrong."""
    findings = client().setup.doctor()
    if as_json:
        answer_json(findings)
    else:
        for finding in findings:
            answer(f"{finding.status:8} {finding.message}", _COLOURS[finding.status])
            if finding.fix:
                answer(f"{'':8} {finding.fix}")
    return 1 if any(finding.status == "problem" for finding in findings) else 0
