"""Finding the conversation that a tool's earlier sessions saved, for its next sandbox."""

from pathlib import Path

from patchlab.labs.lab import Lab
from patchlab.tools.manifest import Manifest, container_path
from patchlab.tools.versions import tool_name


def saved_conversation(lab: Lab, manifest: Manifest) -> dict[str, Path]:
    """What the tool's latest sessions left, by its path in a container."""
    own = (one for one in lab.sessions if tool_name(one.tool) == manifest.name and not one.is_read_only)
    earlier = [lab.session_folder(one.number) / "artifacts" for one in own]
    saved = {}
    for artifact in manifest.extractable_artifacts:
        if found := [path for folder in earlier if (path := folder / artifact.archive_subpath).exists()]:
            saved[container_path(artifact.container_path, manifest.home)] = found[-1]
        elif earlier and artifact.required_for_resume:
            lab.context.warn(
                "conversation_missing",
                f"No earlier session saved {artifact.name}, so {manifest.display_name} starts afresh.",
            )
    return saved
