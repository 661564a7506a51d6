"""The messages of the commits that hold sessions. They may be pushed, so they say little, and no secret."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from patchlab.errors import PatchlabError
from patchlab.evidence.redaction import MARK, redactor
from patchlab.labs.base_branch import private_of
from patchlab.labs.lab import Lab
from patchlab.records.lab import Session
from patchlab.workspace.fingerprints import Fingerprints
from patchlab.workspace.private import secret_words
from patchlab.workspace.secret_content import sure_secrets
from patchlab.workspace.store import FOLDER
from patchlab.workspace.tool_commits import ToolCommit

_PROMPT_LENGTH = 72
_SECRET_BYTES = 2**16

_TRAILERS = re.compile(r"[\w-]+: .*(\n([\w-]+: |[ \t]|\(cherry picked from ).*)*")
_OWN_TRAILER = re.compile(r"Patchlab-(Lab|Session|Step): ")

_PASSWORD = r"(?<![a-z])(?:pass(?:word|phrase|code|wd)|pw|(?-i:PIN))"
_NAME = rf"(?:{_PASSWORD}|secret|token|(?:api|access|private|secret)[ _-]?key|credentials?)"
_VALUE = r"""(?:"([^"\n]{3,})"|'([^'\n]{3,})'|`([^`\n]{3,})`|(\S{3,}?)(?=[.,;)]?(?:\s|$)))"""
# `token=abc`, `password "abc"` and `password abc123` give a value in any text.
_LOOKS_SECRET = r"""(?=["'`]|(?=\S*[a-z])(?=\S*\d)\S{7})"""
_ASSIGNED = re.compile(rf"""(?i){_NAME}["']?(?: *= *|(?: is |:? +|:){_LOOKS_SECRET}){_VALUE}""")
# In a prompt, so do `the password for the database is abc` and `set the password to abc`.
_IN_PROSE = re.compile(
    rf"(?i)(?:(?:{_PASSWORD}|secret)(?: (?:for|of|on|to)(?: \S+){{1,4}}?)?(?: is:? |\s*:\s*)"
    rf"|\b(?:set|reset|change)(?: \S+){{0,3}} {_PASSWORD} to |\b(?:with|use|and)(?: the)? {_PASSWORD} ){_VALUE}"
)
_ORDINARY = re.compile(
    r"(?i)[a-z]+(?:ed|ing|ly)|not|the|too|now|still|never|always|wrong|empty|blank|valid|invalid|null|none|true|false"
    r"|set|sent|shown|and|for|from|reset|fields?|hash|validation"
)
# Plain words can give a password in too many ways to find it, so a prompt is cut where it speaks of one.
_MENTIONS_PASSWORD = re.compile(
    r"(?i)\b(?:pass(?:word|phrase|code)s?|pw|credentials)\b"
    r"(?! (?:reset|field|form|hash|validat|check|policy|strength|prompt|manager|recovery|rule|input|handling))"
)


def message_for(lab: Lab, sessions: Sequence[Session]) -> str:
    """The subjects of the tool's own commits. For a session that made none, the start of its prompt."""
    subjects: list[str] = []
    for session in sessions:
        own = [_redacted(lab, subject) for subject in session.subjects.values() if subject.strip()]
        subjects += own or filter(None, [_from_prompt(lab, session.prompt or "")])
    subjects = [*dict.fromkeys(map(_printable, subjects))]
    if not subjects:
        return f"Work from {sessions[-1].tool if sessions else lab.options.tool} in lab {lab.id}"
    return "\n".join([subjects[0], "", *(f"* {one}" for one in subjects)]) if len(subjects) > 1 else subjects[0]


def uncommitted_message(lab: Lab, session: Session) -> str:
    """For what a tool left over after commits of its own."""
    return f"Uncommitted work from {session.tool} in lab {lab.id}"


def with_trailers(message: str, trailers: Sequence[str]) -> str:
    """Git reads trailers only from the last paragraph, so these join any that the message has."""
    _, gap, last = message.rpartition("\n\n")
    return message + ("\n" if gap and _TRAILERS.fullmatch(last) else "\n\n") + "\n".join(trailers)


def clean_commits(lab: Lab, commits: Sequence[ToolCommit]) -> list[ToolCommit]:
    """Redact secrets that the tool may have echoed. By the time of `apply`, the sandbox may be gone."""
    if not commits:
        return []
    variables, text = dict[str, str](), "\n\n".join(" ".join([*(one.author or ()), one.message]) for one in commits)
    with suppress(PatchlabError):
        if lab.sandbox and (state := lab.open_sandbox().state()):
            variables = dict(state.environment)
    words = {*sure_secrets(lab.context, text), *Fingerprints.load(lab.store).found_in(text)}
    for repository in lab.repositories:
        words |= private_of(lab.store, repository).words_in(text)
        if lab.options.lets_secrets_in:
            let_in = lab.store.lookup(repository.raw, lab.store.read_list(repository.hidden)).values()
            for content in (lab.store.read_start(one.oid, _SECRET_BYTES) for one in let_in if one.mode != FOLDER):
                words |= {word.decode() for word in secret_words(content)}
    hide = redactor(variables.items())

    def clean(text: str) -> str:
        rows = _redacted(lab, _without(words, hide(text))).split("\n")
        return "\n".join(_printable(row, indented=True) for row in rows if not _OWN_TRAILER.match(row)).strip()

    def clean_author(name: str, address: str) -> tuple[str, str] | None:
        return (clean(name)[:200], clean(address)[:200]) if re.search(r"\w", clean(name)[:200]) else None

    return [
        replace(one, message=clean(one.message) or "No message", author=one.author and clean_author(*one.author))
        for one in commits
    ]


def _from_prompt(lab: Lab, prompt: str) -> str:
    line = next(iter(_redacted(lab, prompt).strip().splitlines()), "").strip()
    if (found := _MENTIONS_PASSWORD.search(line)) and line[found.end() :].strip(" ."):
        line = line[: found.end()] + "..."
    return line if len(line) <= _PROMPT_LENGTH else line[: _PROMPT_LENGTH - 3].rstrip() + "..."


def _redacted(lab: Lab, text: str) -> str:
    prompts = "\n".join(dict.fromkeys(one.prompt for one in lab.sessions if one.prompt))
    in_urls = re.findall(r"://[^\s/:@]+:([^\s/@]+)@", prompts)
    text = redactor(lab.context.environment.items())(text)
    values = {*_values(_IN_PROSE, prompts), *_values(_ASSIGNED, f"{prompts}\n{text}")} - {MARK}
    return _without({*in_urls, *(value for value in values if not _ORDINARY.fullmatch(value))}, text)


def _values(pattern: re.Pattern[str], text: str) -> list[str]:
    return ["".join(groups) for groups in pattern.findall(text)]


def _without(secrets: Iterable[str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MARK, text)
    return text


def _printable(text: str, *, indented: bool = False) -> str:
    """`git log` would pass terminal codes on."""
    shown = "".join(one if one.isprintable() or (indented and one == "\t") else " " for one in text)
    return shown.rstrip() if indented else shown.strip()
