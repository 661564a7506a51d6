"""Finding providers' keys and tokens with Kingfisher's rules. Only its scanner is used, which never goes online."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from patchlab.context import Context

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner


# What these find is meant to be published, or is a password, which `secret_values` judges.
_SKIPPED_RULES = re.compile(
    r"-id\b|-pub(lic)?-|posthog-project|browser-api|credential-uri|mongodb-connection|tf-password|curl-auth-user"
)
# What these find is often made up, or of no use to a stranger.
_DOUBTFUL_RULES = re.compile(r"\.(jwt|gcp-api-key|gcp-gemini|mapbox|curl-auth|kubernetes-secret)")
_PRIVATE_KEY = re.compile(r"\.(private-key|gcp-service-account)")

_RUN = re.compile(r"[A-Za-z0-9_+/=-]{16,}")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{24}")
_SWITCH = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_QUICKER_TO_SCAN = 2**19


def switches(text: str) -> int:
    """Count the changes between letters and digits, or to a capital. Words have few."""
    return len(_SWITCH.findall(text))


def looks_random(text: str) -> bool:
    return len(text) >= 16 and switches(text) >= max(4, min(len(text), 60) / 6)


def may_hold_key(text: str) -> bool:
    return any(looks_random(match[0]) or _UNBROKEN.search(match[0]) for match in _RUN.finditer(text))


def scan(context: Context, path: str, text: str, *, doubtful: bool = True, private_keys: bool = True) -> Iterator[str]:
    """The secrets in a text, as they are written there."""
    # Loading the rules takes most of a second, and most source code holds nothing that could be a key.
    if len(text) < _QUICKER_TO_SCAN and not may_hold_key(text):
        return
    from kingfisher_sdk import ScanInput

    # Given a NUL, it would guess at the encoding, and its offsets would no longer fit.
    data = text.replace("\0", " ").encode(errors="replace")
    # Some rules need the file's type. Its real path would make others skip it.
    is_yaml = path.endswith((".yml", ".yaml"))
    name = "nuget.config" if path.lower().endswith("nuget.config") else "a.yaml" if is_yaml else "a"
    for finding in _scanner(context).scan_input(ScanInput(name, data)):
        rule = finding.rule_id
        # The secret half of a pair, such as AWS's, is not visible without the other half.
        wanted = (finding.visible or "-secret" in rule) and not (
            _SKIPPED_RULES.search(rule)
            or (not doubtful and _DOUBTFUL_RULES.search(rule))
            or (not private_keys and _PRIVATE_KEY.search(rule))
        )
        if wanted:
            yield data[finding.location["start_offset"] : finding.location["end_offset"]].decode(errors="replace")


def _scanner(context: Context) -> "Scanner":
    compiled = Path(context.environment.get("KF_RULE_CACHE_DIR") or context.state_subfolder("cache") / "secret-rules")
    if not compiled.exists():
        context.info("compiling_rules", "Preparing the rules that find secrets. This takes some seconds, once.")
    return _load_rules(compiled)


@functools.lru_cache(maxsize=2)
def _load_rules(compiled: Path) -> "Scanner":
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules(cache_dir=compiled))
