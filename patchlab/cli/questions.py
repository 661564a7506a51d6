"""Asking the user. Without a terminal nothing waits for an answer: the safe choice is taken."""

import os
import sys
from collections.abc import Callable
from typing import TypeVar

from patchlab.cli.output import say
from patchlab.errors import PatchlabError, UsageError
from patchlab.evidence.printable import escaped
from patchlab.settings.hosts import ANY_HOST, parse_host_pattern
from patchlab.tools.hosts import HostsUnknown, remember_tool_hosts
from patchlab.tools.trust import Request

Outcome = TypeVar("Outcome")


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2)


def ask(question: str) -> bool:
    sys.stderr.write(f"{escaped(question)} [y/N] ")
    sys.stderr.flush()
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def consent_to_loss(warning: str) -> bool:
    say(f"Warning: {warning}", "yellow")
    return can_ask() and ask("Remove it all the same?")


def asking_for_hosts(start: Callable[[], Outcome]) -> Outcome:
    """Start something, and start it again once the user has named the hosts of each tool that lacks them."""
    while True:
        try:
            return start()
        except HostsUnknown as unknown:
            if not can_ask():
                raise
            say(unknown.message, bold=True)
            if not (hosts := _ask_hosts()):
                raise
            say(f"Remembered for {unknown.tool}, as tool_hosts in {remember_tool_hosts(unknown.tool, hosts)}.")


def _ask_hosts() -> list[str]:
    while True:
        sys.stderr.write("Let it reach every public host? Or type the hosts that it needs. [y/N/HOST...] ")
        sys.stderr.flush()
        answer = sys.stdin.readline().strip().lower()
        if answer in ("", "n", "no", "y", "yes"):
            return [ANY_HOST] if answer.startswith("y") else []
        try:
            return [parse_host_pattern(word) for word in answer.replace(",", " ").split()]
        except ValueError as error:
            say(f"{error}.", "red")


def show_request(request: Request) -> None:
    state = "changed since you trusted them" if request.status == "changed" else "not been trusted yet"
    say(f"Files in {request.folder} tell Patchlab what to run, and have {state}:", bold=True)
    for line in request.summary:
        say(line)


def confirm_trust(request: Request, *, strict: bool = False, allow: bool = False) -> bool:
    """False if an optional request is not granted. A flag outranks the environment."""
    if not strict and not allow:
        strict, allow = _is_set("PATCHLAB_STRICT_TRUST"), _is_set("PATCHLAB_ALLOW_UNTRUSTED_MANIFESTS")
    if strict and allow:
        raise UsageError(
            "PATCHLAB_STRICT_TRUST and PATCHLAB_ALLOW_UNTRUSTED_MANIFESTS are both set.", "Unset one of them."
        )
    if allow:
        say(f"Warning: Using the untrusted manifests and settings of {request.folder}, as asked.", "yellow")
        return True
    show_request(request)
    if request.optional and not strict:
        if granted := can_ask() and ask("Use this recipe? If not, the project's needs are detected."):
            request.grant()
        else:
            say(f"Going on without it. `patchlab trust {request.folder}`, or --allow-untrusted-manifests, uses it.")
        return granted
    if strict or not can_ask():
        override = "" if strict else ", or pass --allow-untrusted-manifests"
        raise PatchlabError(
            "untrusted",
            f"{request.folder} is not trusted.",
            f"{request.remedy}{override}.",
        )
    if not ask(f"Trust {request.folder}?"):
        raise PatchlabError(
            "untrusted",
            f"You did not trust {request.folder}, so nothing was started.",
            "Review the files above.",
        )
    request.grant()
    return True


def _is_set(name: str) -> bool:
    return os.environ.get(name, "").lower() not in ("", "0", "false", "off", "no")
