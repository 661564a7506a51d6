"""Where Patchlab keeps and finds things."""

import os
from pathlib import Path

import platformdirs


def state_folder() -> Path:
    if home := os.environ.get("PATCHLAB_HOME"):
        return Path(home).expanduser().resolve() / ".patchlab"
    return platformdirs.user_data_path("patchlab").resolve()


def state_subfolder(name: str) -> Path:
    """A folder of the state, made if need be, that only its owner can enter."""
    state = state_folder()
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (state / name).is_dir():
        (state / name).mkdir(mode=0o700, exist_ok=True)
        # The state folder may lie in a repository, and hold settings that the user does commit.
        with (state / ".gitignore").open("a") as rules:
            rules.write(f"/{name}/\n" if rules.tell() else f"/.gitignore\n/{name}/\n")
    return state / name


def configuration_folders() -> list[Path]:
    """The folders that may hold the user's `configuration.yaml` and `tools/`."""
    if home := os.environ.get("PATCHLAB_HOME"):
        return [state_folder(), Path(home).expanduser().resolve() / ".config" / "patchlab"]
    configuration = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [Path.home() / ".patchlab", configuration / "patchlab"]


def bundled_folder(name: str) -> Path:
    """`tool_manifests` or `containerfiles`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name
