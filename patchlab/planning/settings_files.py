"""A tool's settings files as a sandbox gets them, and as it saves them."""

from collections.abc import Mapping
from contextlib import suppress

from patchlab.records.lab import Artifact
from patchlab.tools.manifest import Manifest, container_path
from patchlab.tools.user_setup.documents import Document, Unreadable, overlay, parse_document, write_document
from patchlab.tools.user_setup.schema import SettingsFile


def settings_files(manifest: Manifest, documents: Mapping[str, Document], briefing: str = "") -> dict[str, str]:
    """By path in the container. The manifest's own settings go on top. `briefing` is that note's path, if any."""
    files = {}
    for name, document in documents.items():
        path = f"{manifest.home}/{name}"
        for own in (*manifest.first_run_files, *(manifest.briefing.files if briefing else ())):
            if container_path(own.path, manifest.home) == path:
                with suppress(Unreadable):  # The tool could not have read it either.
                    document = overlay(document, parse_document(name, own.content.replace("{briefing_file}", briefing)))
        files[path] = write_document(name, document)
    return files


def saved_as(rules: SettingsFile) -> str:
    return f"settings/{rules.path.removeprefix('~/')}"


def settings_artifacts(manifest: Manifest) -> list[Artifact]:
    return [
        Artifact(
            "settings",
            container_path(rules.path, manifest.home),
            saved_as(rules),
            tuple(manifest.login_files),
            keys=tuple(dict.fromkeys(one.partition(".")[0] for one in rules.only)),
        )
        for rules in manifest.user_setup.settings
        if "*" not in rules.path and rules.resumed
    ]
