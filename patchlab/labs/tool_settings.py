"""Carrying the settings that were changed in one of a lab's sandboxes to the next, and never to the host."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import Struct

from patchlab.labs.briefing import BRIEFING_FILE
from patchlab.labs.lab import Lab
from patchlab.planning.settings_files import saved_as, settings_files
from patchlab.records.lab import Session
from patchlab.records.storage import read_cached, write_record
from patchlab.sandbox.spec import SandboxSpec
from patchlab.tools.manifest import Manifest
from patchlab.tools.user_setup.documents import Document, Unreadable, matches, merge, read_document, select
from patchlab.tools.user_setup.schema import SettingsFile

_GIVEN = "settings.json"
_FORMAT = 1


class _Given(Struct):
    """What a sandbox got of the user's settings. A session has this file only if that differs from the last one."""

    documents: dict[str, Document]


def with_changed_settings(
    lab: Lab, spec: SandboxSpec, manifest: Manifest, given: Mapping[str, Document], session: Session
) -> SandboxSpec:
    """`given` is what the host has now. What a sandbox has changed never opens a host or lends a token."""
    earlier = () if session.is_read_only else lab.sessions  # A reviewer must not run the executor's hooks.
    own = (one for one in earlier if one.tool == manifest.name and not one.is_read_only)
    folders, documents = [lab.session_folder(one.number) for one in own], dict(given)
    for rules in manifest.user_setup.settings:
        name = rules.path.removeprefix("~/")
        saved = [folder / "artifacts" / saved_as(rules) for folder in folders]
        if (last := max((index for index, path in enumerate(saved) if path.exists()), default=None)) is None:
            continue
        try:
            inside = _changeable(rules, read_document(saved[last]))
        except Unreadable as error:
            lab.context.warn("setup_unreadable", f"The changes in {saved[last]} are not carried on, since {error}.")
            continue
        base = _changeable(rules, _last_given(folders[: last + 1]).get(name, {}))
        is_whole = partial(matches, (*rules.servers, *rules.entries))
        documents[name] = merge(base, inside, given.get(name, {}), is_whole)
    if manifest.user_setup.settings:
        record = lab.session_folder(session.number) / _GIVEN
        record.unlink(missing_ok=True)
        if given != _last_given(folders):
            write_record(record, _Given(dict(given)), _FORMAT)
    return replace(spec, files={**spec.files, **settings_files(manifest, documents, BRIEFING_FILE)})


def _changeable(rules: SettingsFile, document: Document) -> Document:
    return select(document, rules.only, rules.without)


def _last_given(folders: list[Path]) -> dict[str, Document]:
    records = (read_cached(folder / _GIVEN, _Given, _FORMAT) for folder in reversed(folders))
    return next((one.documents for one in records if one), {})
