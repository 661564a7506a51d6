"""The versions of toolchains that a project pins."""

import re
import shlex
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from patchlab.detection.folder import Folder
from patchlab.workspace.paths import join

WARNING = "Patchlab warning: "  # An install's line that starts with this is passed on to the user.

_OWN_FILES = {
    "python": (".python-version",),
    "node": (".nvmrc", ".node-version"),
    "ruby": (".ruby-version",),
    "go": (".go-version",),
    "java": (".java-version",),
    "php": (".php-version",),
    "rust": ("rust-toolchain.toml", "rust-toolchain"),
}
_OTHER_NAMES = {"node": "nodejs", "go": "golang"}
_RELEASE_NAMES = {"gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24"}
_SHOW_VERSION = {"go": "go version", "rust": "rustc --version", "java": "java -version"}
_NUMBER = r"\d+(?:\.\d+){0,2}"
_NAMED = {"rust": r"(?:stable|beta|nightly)(?:-[\d-]+)?", "python": rf"(?:pypy|graalpy)(?:{_NUMBER})?"}


@dataclass(frozen=True)
class Pin:
    version: str
    file: str


class _Mise(Struct):
    tools: dict[str, Any] = {}


def pinned(folder: Folder, language: str) -> Pin | None:
    """The nearest pin, in the folder or above it. One such as `latest` or `system` names no version."""
    if language not in _OWN_FILES:
        return None
    for name in (*_OWN_FILES[language], "mise.toml", ".mise.toml", ".tool-versions"):
        if folder.has(name) and (written := _read(folder, name, language).lower()):
            version = _version(language, written)
            return Pin(version, join(folder.at, name)) if version else None
    return pinned(folder.parent, language) if folder.parent else None


def check(language: str, pin: Pin) -> str:
    """Shell that, however the install ends, says if the sandbox has another version."""
    number = re.search(_NUMBER, pin.version)
    if not number or (language == "rust" and not pin.version[0].isdigit()):
        return ":"
    show = _SHOW_VERSION.get(language, f"{language} --version")
    message = shlex.quote(f"{WARNING}{pin.file} asks for {language} {pin.version}, but the sandbox has")
    script = (
        f"found=$({show} 2>&1 | grep -oE '[0-9]+([.][0-9]+)+' | head -n 1) || :; "
        f'case $found. in {number[0]}.*) ;; *) echo {message} "${{found:-none}}." ;; esac'
    )
    return f"trap {shlex.quote(script)} EXIT"


def _read(folder: Folder, name: str, language: str) -> str:
    names = (language, _OTHER_NAMES.get(language))
    if name.endswith("mise.toml"):
        value = next((value for tool, value in folder.parse(name, _Mise).tools.items() if tool in names), "")
        value = value[0] if isinstance(value, list) and value else value
        return str(value.get("version", "") if isinstance(value, dict) else value)
    text = re.sub(r"#.*", "", folder.text(name))
    if name == ".tool-versions":
        return next((words[1] for words in map(str.split, text.splitlines()) if words[1:] and words[0] in names), "")
    if language == "rust" and "[toolchain]" in text:
        return channel[1] if (channel := re.search(r"""channel\s*=\s*["']([^"']+)""", text)) else "stable"
    return next(iter(text.split()), "")


def _version(language: str, written: str) -> str:
    if language in _NAMED and (named := re.match(_NAMED[language], written, re.ASCII)):
        return named[0]
    number = re.search(_NUMBER, _RELEASE_NAMES.get(written.removeprefix("lts/"), written), re.ASCII)
    return number[0] if number and not written.startswith(("lts/-", "ref:", "path:")) else ""
