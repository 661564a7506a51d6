"""Filling in the templates. Every value is escaped as HTML, and has its control characters written out."""

from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup

from patchlab.api.text import escaped
from patchlab.errors import counted

_TONES = {
    "good": ("verified", "succeeded", "accept", "ok", "applied", "added", "done"),
    "bad": ("regression", "tampered", "out_of_scope", "failed", "rejected", "reject", "problem", "missing", "deleted"),
    "attention": ("waiting", "idle", "tests_changed", "unproven", "inconclusive", "warning", "blocked", "unreadable"),
    "busy": ("working", "running", "queued", "planning", "executing", "reviewing", "publishing"),
}
_UNITS = {"d": 86400, "h": 3600, "min": 60}


def render(template: str, /, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def _printable(value: object) -> object:
    if value is None:
        return ""
    return value if isinstance(value, Markup) else escaped(str(value), keep="\n\t\xa0\u200d")


def _tone(word: str) -> str:
    return next((tone for tone, words in _TONES.items() if word in words), "plain")


def _duration(seconds: float) -> str:
    unit = next((name for name, length in _UNITS.items() if seconds >= length), None)
    return f"{seconds // _UNITS[unit]:.0f} {unit}" if unit else f"{seconds:.0f} s"


def _age(time: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()
    return f"{_duration(seconds)} ago" if seconds >= 60 else "just now"


def _with_code(text: str) -> Markup:
    """Patchlab's messages have commands between backticks."""
    parts = str(_printable(text)).split("`")
    if len(parts) % 2 == 0:
        parts = ["`".join(parts)]
    return Markup().join(Markup("<code>{}</code>").format(one) if n % 2 else one for n, one in enumerate(parts))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_printable,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "tone": _tone,
    "duration": _duration,
    "age": _age,
    "with_code": _with_code,
    "counted": counted,
    "kind": lambda value: type(value).__name__,
    "folder_name": lambda path: Path(path).name,
    "first_line": lambda text: text.strip().partition("\n")[0][:200],
}
