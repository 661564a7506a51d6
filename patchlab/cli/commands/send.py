import click

from patchlab.cli.arguments import after_dashes, complete_lab, json_option, patchlab_command, read_prompt, trust_flags
from patchlab.cli.client import client, finish
from patchlab.cli.output import answer_json, say
from patchlab.cli.questions import asking
from patchlab.errors import UsageError


@patchlab_command(rest="[-- TEXT]")
@click.argument("words", metavar="[LAB] TEXT", nargs=-1, shell_complete=complete_lab)
@trust_flags
@json_option
def command(words: tuple[str, ...], strict_trust: bool, allow_untrusted_manifests: bool, as_json: bool) -> None:
    """Give LAB's tool its next message, and leave it working. `-` reads TEXT from stdin. A question that the tool is
    waiting on is dismissed first. A tool that has ended is resumed, as by `resume --detach -p TEXT`.

    \b
      patchlab send api 'Now add tests'
      patchlab send api - < review.md
    """
    words = (*words, *(after_dashes() or ()))
    if not 1 <= len(words) <= 2:
        raise UsageError("`send` takes a lab and one message.", "Put the message in quotes.")
    patchlab = client(to_stderr=as_json)
    if len(words) == 1 and words[0] in patchlab.lab_names():
        raise UsageError(f"There is no message for lab {words[0]}.", "Give it after the lab, or `-` to read stdin.")
    lab, text = patchlab.lab(words[0] if words[1:] else None), read_prompt(words[-1]) or ""
    result = asking(
        lambda: finish(lab.send(text, strict_trust=strict_trust, allow_untrusted_manifests=allow_untrusted_manifests))
    )
    say(f"Lab {lab.id} is resumed with the message." if result.resumed else f"Sent to lab {lab.id}.")
    say(f"Next: patchlab wait {lab.id}")
    if as_json:
        answer_json(result)
