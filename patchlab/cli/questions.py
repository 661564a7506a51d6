"""Asking the user. Without a terminal nothing waits for an answer: the safe choice is taken."""

import os
import sys
from collections.abc import Callable
from typing import TypeVar

from patchlab.api.text import escaped
from patchlab.cli.client import show_event
from patchlab.cli.output import say
from patchlab.errors import ConsentRequired, HostsUnknown, Loss, PatchlabError, TokenConsentRequired

T = TypeVar("T")


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2)


def ask(question: str) -> bool:
    sys.stderr.write(f"{escaped(question)} [y/N] ")
    sys.stderr.flush()
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def asking(call: Callable[[], T]) -> T:
    """Make a call, and make it again once the user has answered each question that it raises."""
    while True:
        try:
            return call()
        except TokenConsentRequired as question:
            _settle_token(question)
        except ConsentRequired as question:
            _settle_trust(question)
        except HostsUnknown as question:
            _settle_hosts(question)
        show_event.expect_repeats()


def accepts_loss(loss: Loss, *, may_ask: bool = True) -> bool:
    say(f"Warning: {loss.message}", "yellow")
    return may_ask and can_ask() and ask("Remove it all the same?")


def show_request(question: ConsentRequired) -> None:
    state = "changed since you trusted them" if question.changed else "not been trusted yet"
    say(f"Files in {question.subject} tell Patchlab what to run, and have {state}:", bold=True)
    for line in question.summary:
        say(line)


def _settle_trust(question: ConsentRequired) -> None:
    show_request(question)
    if question.strict or not (can_ask() or question.optional):
        raise question
    wording = (
        "Use these files? If not, the project's needs are detected."
        if question.optional
        else f"Trust {question.subject}?"
    )
    if can_ask() and ask(wording):
        question.grant()
    elif question.optional:
        say(f"Going on without it. {question.remedy}, or pass --allow-untrusted-manifests, to use it.")
        question.decline()
    else:
        raise PatchlabError(
            "untrusted", f"You did not trust {question.subject}, so nothing was started.", "Review the files above."
        )


def _settle_token(question: TokenConsentRequired) -> None:
    if not can_ask():
        question.decline()
        return
    for line in question.summary:
        say(line)
    if ask("Lend them to this tool's sandboxes?"):
        question.grant()
    else:
        question.refuse()
    say("Remembered, as server_tokens in your configuration.yaml.")


def _settle_hosts(question: HostsUnknown) -> None:
    if can_ask():
        say(question.message, bold=True)
    while can_ask():
        sys.stderr.write("Let it reach every public host? Or type the hosts that it needs. [y/N/HOST...] ")
        sys.stderr.flush()
        if (reply := sys.stdin.readline().replace(",", " ").strip().lower()) in ("", "n", "no"):
            break
        try:
            file = question.remember(["*"] if reply in ("y", "yes") else reply.split())
            say(f"Remembered for {question.tool}, as tool_hosts in {file}.")
            return
        except ValueError as error:
            say(f"{error}.", "red")
    raise question
