"""Reading the user's set-up for a tool, and leaving out what is secret or cannot work in a sandbox."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from patchlab.context import Context
from patchlab.tools.discovery import Tool
from patchlab.tools.manifest import Manifest
from patchlab.tools.user_setup.documents import (
    ABSENT,
    Document,
    Place,
    Unreadable,
    matches,
    overlay,
    read_document,
    select,
    walk,
)
from patchlab.tools.user_setup.files import Files
from patchlab.tools.user_setup.folders import Folders
from patchlab.tools.user_setup.personal import find_personal_files, program_files, without_secrets
from patchlab.tools.user_setup.scanning import HOLDS_SECRET
from patchlab.tools.user_setup.schema import SettingsFile, UserSetup
from patchlab.tools.user_setup.secrets import Secrets
from patchlab.tools.user_setup.servers import LeftOut, RemoteServer, needed_variables, remote_server, split_headers

_SANDBOX_DECIDES = "the sandbox needs its own"
_SANDBOX_VARIABLES = re.compile(
    r"(?i:.*_proxy)|PATH|HOME|PWD|USER|SHELL|TMPDIR|NODE_OPTIONS|SSL_CERT_.*|.*_CA_(CERTS|BUNDLE)|(XDG|PATCHLAB|LD)_.*"
)
_HOST_PROGRAM = re.compile(
    r"(?:\S*/)?(docker|podman|osascript|afplay|paplay|say|notify-send|terminal-notifier|powershell|\w+\.exe)(?:\s|$)"
)


@dataclass
class Found:
    documents: dict[str, Document] = field(default_factory=dict)  # By path from the home, as are the files.
    files: dict[str, Path] = field(default_factory=dict)
    personal: dict[str, Path] = field(default_factory=dict)  # By path in the container.
    left_out: dict[str, str] = field(default_factory=dict)  # What, and why.
    unreadable: dict[str, str] = field(default_factory=dict)


def read_personal_files(context: Context, tool: Tool) -> Found:
    """For a session that gets no more of the set-up. The settings only say which values are secret."""
    setup = UserSetup() if tool.repository else tool.manifest.user_setup
    folders, found = Folders(context, setup), Found(personal=program_files(context, tool))
    if personal := [*find_personal_files(context, tool, folders)]:
        with Secrets(context) as secrets:
            for rules in setup.settings:
                for document in _documents(folders, rules, Found()).values():
                    secrets.learn_from(select(document, rules.only))
            found.personal |= without_secrets(personal, secrets, found.left_out.__setitem__)
    return found


def read_setup(
    context: Context,
    tool: Tool,
    sources: Mapping[Path, str],
    projects: Collection[Path],
    given: Collection[str],
    admit: Callable[[RemoteServer], str],
) -> Found:
    """`given` names the sandbox's variables. `admit` gives a server's address in the sandbox, or raises LeftOut."""
    manifest, setup, found = tool.manifest, tool.manifest.user_setup, Found(personal=program_files(context, tool))
    folders, leave_out = Folders(context, setup), found.left_out.__setitem__
    for name in (name for pattern in setup.unsupported for name in folders.expand(pattern)):
        leave_out(folders.shown(name), "Patchlab cannot bring it along")
    read = [(rules, *one) for rules in setup.settings for one in _documents(folders, rules, found).items()]
    personal = [*find_personal_files(context, tool, folders)]
    if not (read or personal or any(map(folders.expand, (*setup.scripts, *setup.plugins)))):
        return found
    read = [(rules, name, _wanted(rules, one, projects, manifest.home)) for rules, name, one in read]
    with Secrets(context) as secrets:
        for _, _, document in read:
            secrets.learn_from(document)
        found.personal |= without_secrets(personal, secrets, leave_out)
        files = Files(context, manifest, folders, sources, found.personal, secrets, leave_out)
        for rules, name, document in read:
            shown = folders.shown(name)
            cleaner = _Cleaner(context, manifest, rules, shown, secrets, files, given, admit, found.left_out)
            if cleaned := cleaner.clean_document(document):
                found.documents[name] = cleaned
    found.files = files.chosen
    return found


def _documents(folders: Folders, rules: SettingsFile, found: Found) -> dict[str, Document]:
    documents: dict[str, Document] = {}
    for pattern in (rules.path, *rules.also):
        for name in folders.expand(pattern):
            target = name if pattern == rules.path else rules.path.removeprefix("~/")
            try:
                documents[target] = overlay(documents.get(target), read_document(folders.path(name)))
            except Unreadable as error:
                found.unreadable[folders.shown(name)] = str(error)
    return documents


def _wanted(rules: SettingsFile, document: Document, projects: Collection[Path], home: str) -> Document:
    if rules.projects and isinstance(table := document.get(rules.projects), dict):
        own = [table[str(path)] for path in projects if str(path) in table]
        document = document | {rules.projects: {f"{home}/workspace": reduce(overlay, own, {})}}
    return select(document, rules.only) if rules.only else document


@dataclass
class _Cleaner:
    context: Context
    manifest: Manifest
    rules: SettingsFile
    shown: str
    secrets: Secrets
    files: Files
    given: Collection[str]
    admit: Callable[[RemoteServer], str]
    left_out: dict[str, str]
    dependent: Collection[str] = ()

    def clean_document(self, document: Document) -> Document:
        places = [place for place, _ in walk(document)]
        causes = [cause for cause in self.rules.dependent if any(matches([cause], place) for place in places)]
        self.dependent = [one for cause in causes for one in self.rules.dependent[cause]]
        return self._table((), document)

    def _table(self, place: Place, table: Document) -> Document:
        cleaned = {self.files.translate(key): self._value((*place, key), value) for key, value in table.items()}
        return {key: value for key, value in cleaned.items() if value is not ABSENT}

    def _value(self, place: Place, value: Any) -> Any:
        try:
            return self._checked(place, value)
        except LeftOut as reason:
            keys = ".".join("..." if self.secrets.in_name(key) else key for key in place)
            self.left_out[f"{keys} in {self.shown}"] = str(reason)
            return ABSENT

    def _checked(self, place: Place, value: Any) -> Any:
        if matches(self.rules.without, place) or (
            matches(self.rules.variables, place) and self._is_reserved(place[-1])
        ):
            raise LeftOut(_SANDBOX_DECIDES)
        if matches(self.dependent, place):
            raise LeftOut("it belongs to a provider that is left out")
        if self.secrets.in_name(self.files.translate(place[-1])):
            raise LeftOut(HOLDS_SECRET)
        if matches(self.rules.servers, place):
            return self._server(place, value)
        is_command = isinstance(value, list) and any(isinstance(one, str) and one.startswith("-") for one in value)
        if is_command or matches(self.rules.entries, place):
            return self._entry(place[-1:] if is_command else (), value)
        if isinstance(value, dict):
            return self._table(place, value)
        if isinstance(value, list):
            items = (self._value((*place, str(number)), one) for number, one in enumerate(value))
            return [one for one in items if one is not ABSENT]
        if self.secrets.in_value(place, translated := self._translated(value)):
            raise LeftOut(HOLDS_SECRET)
        if isinstance(value, str):
            self._check_text(value, paths=value.startswith(("/", "~/", "file://")))
        return translated

    def _entry(self, place: Place, value: Any) -> Any:
        if self.secrets.in_value(place, translated := self._translated(value)):
            raise LeftOut(HOLDS_SECRET)
        for at, one in walk(value):
            if isinstance(one, str):
                self._check_text(one, paths=True)
                may_be_program = not at or not at[-1].isdigit() or at[-1] == "0"
                if may_be_program and (program := _HOST_PROGRAM.match(one)):
                    raise LeftOut(f"it runs {program[1]}, which works only on your machine")
        return translated

    def _check_text(self, text: str, *, paths: bool) -> None:
        if (mark := self.manifest.user_setup.file_reference) and mark in text:
            raise LeftOut("it comes from another file")
        if paths and (path := self.files.missing_path(text)):
            raise LeftOut(f"it names {path}, which is not in the sandbox")

    def _server(self, place: Place, entry: Any) -> Any:
        setup, environment = self.manifest.user_setup, self.context.environment
        fields = setup.server_fields
        if not isinstance(entry, dict):
            raise LeftOut("it is not a table")
        if entry.get("enabled") is False or entry.get("disabled") is True:
            return ABSENT
        if logins := [name for name in fields.logins if entry.get(name)]:
            raise LeftOut(f"it logs in with `{logins[0]}`, which the gateway cannot broker")
        if not (urls := [name for name in fields.urls if entry.get(name)]):
            cleaned = self._entry((), entry)
            for name in needed_variables(setup, entry):
                if name in environment and name not in self.given and not _SANDBOX_VARIABLES.fullmatch(name):
                    raise LeftOut(f"it needs your variable {name}, which `-e {name}` would let into the sandbox")
            return cleaned
        rest, headers = split_headers(setup, entry, environment)
        cleaned = self._entry((), {name: value for name, value in rest.items() if name not in urls[1:]})
        server, shown = remote_server(place, str(entry[urls[0]]), headers)
        placeholders = tuple(key.placeholder_value for key in server.tokens)
        plain = [value for value in shown.values() if not value.endswith(placeholders)]
        if any(map(self.secrets.in_name, [*shown, *plain])):
            raise LeftOut(HOLDS_SECRET)
        return cleaned | {urls[0]: self.admit(server)} | ({fields.headers: shown} if shown else {})

    def _is_reserved(self, name: str) -> bool:
        keys = (one for key in self.manifest.keys for one in (key.variable, *key.url_variables))
        return name in (*keys, *self.manifest.dockerfile.variables) or bool(_SANDBOX_VARIABLES.fullmatch(name))

    def _translated(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._translated(one) for key, one in value.items()}
        if isinstance(value, list):
            return [*map(self._translated, value)]
        return self.files.translate(value) if isinstance(value, str) else value
