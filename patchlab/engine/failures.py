"""Why a pull or a build failed, judged by what Podman printed."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from patchlab.errors import PatchlabError

_UNKNOWN_AUTHORITY = r"self[-_ ]signed[_ ]cert|local issuer certificate|UnknownIssuer|signed by unknown authority"
_DISK_FULL = r"no space left on device|ENOSPC|disk quota exceeded|don't have enough free space"
# What npm, pip, apt, apk, curl and Go print when a server or the way to it fails.
_NETWORK = (
    r"\b(ECONNRESET|ECONNREFUSED|ETIMEDOUT|ESOCKETTIMEDOUT|EAI_AGAIN|ENOTFOUND|ENETUNREACH|EHOSTUNREACH|EINTEGRITY)\b"
    r"|\bcode (E5\d\d|E429|E408|EIDLETIMEOUT|ERR_SOCKET_TIMEOUT)\b|socket hang up|Exit handler never called"
    r"|Temporary failure (resolving|in name resolution)|Could not (resolve|connect to)|temporary error \(try again"
    r"|Hash Sum mismatch|File has unexpected size|Connection (reset|refused|timed out|failed|aborted|broken)"
    r"|Read timed out|IncompleteRead|Network is unreachable|i/o timeout|TLS handshake timeout|too many 5\d\d error"
    r"|(HTTP error|returned error:) (5\d\d|429)|Bad Gateway|Service Unavailable|Gateway Time-?out|Too Many Requests"
)
_REPORTS_ERROR = r"^(E:|ERROR\b|error:|fatal:|npm (error|ERR!) (?!code|errno|syscall|A complete log|Log files)\S)"
# Podman looks through all images for a step's cache, and fails if any of them is removed just then.
_CACHE_CHANGED = r"^Error: .*checking if cached image exists"
_PODMANS_OWN = r"^(Error: |error running container|error building at|time=\"|--> |subprocess exited with)"

_SHORT_NAME = r"short-name .*(did not resolve|cannot prompt)"
# The first that matches counts: a pattern, the cause, and the fix.
_PULL_CAUSES = (
    (
        _SHORT_NAME,
        "its name is short, and Podman has neither an alias for it nor one registry to look in",
        "Give its full name, as in REGISTRY/NAMESPACE/NAME:TAG, directly or in base_image_overrides. Or name one "
        "registry under unqualified-search-registries in ~/.config/containers/registries.conf.",
    ),
    ("invalid reference format|must be lowercase", "that is not a valid name", "Correct the name."),
    (_DISK_FULL, "the disk is full", "Free some space, as with `patchlab gc`."),
    (
        _UNKNOWN_AUTHORITY,
        "Podman does not trust the registry's certificate",
        "If a company proxy signs your downloads, add its certificate to this machine's own.",
    ),
    (
        "toomanyrequests|too many requests",
        "the registry limits your pulls",
        "Wait, or log in with `podman login`.",
    ),
    (
        "no image found in (manifest list|image index)",
        "the registry has none for this machine's processor",
        "Name another image in base_image_overrides.",
    ),
    ("manifest unknown|name unknown|StatusCode: 404", "the registry has no such name or tag", "Correct the name."),
    (
        "pinging container registry|dial tcp",
        "its registry cannot be reached",
        "Check the network, or name a local image in base_image_overrides.",
    ),
    (
        "unauthorized|access to the resource is denied|authentication required",
        "the registry has no such image, or wants a login for it",
        "Correct the name, or log in with `podman login`.",
    ),
)


class BuildFailed(PatchlabError):
    def __init__(self, message: str, hint: str, details: str, *, may_pass: bool) -> None:
        super().__init__("build_failed", message, hint, details=details)
        self.may_pass = may_pass  # Whether another try could succeed.


def is_machines_fault(log: str) -> bool:
    """Whether the network, the disk or the memory may be to blame, and so the same files could do better later."""
    others = r"dns error|no such host|unknown ?host|name or service not known|\bkilled\b"
    return bool(re.search(f"{_NETWORK}|{_DISK_FULL}|{_UNKNOWN_AUTHORITY}|{others}", log, re.IGNORECASE))


def pull_failure(name: str, lines: Sequence[str]) -> PatchlabError:
    known = ((cause, hint) for pattern, cause, hint in _PULL_CAUSES if _first(pattern, lines))
    last = lines[-1].removeprefix("Error: ").rstrip(".")[:200] if lines else "Podman gave no reason"
    cause, hint = next(known, (last, "Check the name, or name a local image in base_image_overrides."))
    message = f"The image {name} is not here, and cannot be pulled: {cause}."
    return PatchlabError("image_unavailable", message, hint, details="\n".join(lines[-5:]))


def build_failure(step: str, output: Sequence[str], hint: str, *, killed: bool = False) -> PatchlabError:
    """`step` is as in "2/5: RUN make", and `output` what it printed last. `hint` blames the recipe."""
    number, _, instruction = step.partition(": ")
    place = f" at step {number} ({_shortened(instruction)})" if step else ""
    if (base := re.match(r"FROM\s+(?:--\S+\s+)*(\S+)", instruction)) and _first("creating build container", output):
        return pull_failure(base[1], output)
    own = [line for line in output if not re.match(_PODMANS_OWN, line)]
    may_pass = False
    if cause := _first(_DISK_FULL, output):
        hint = "Free some space, as with `patchlab gc`."
    elif cause := _first(_UNKNOWN_AUTHORITY, own):
        hint = "If a company proxy signs your downloads, add its certificate to ca_certificates."
    elif cause := _first(_NETWORK, own):
        hint, may_pass = "A download failed. Check the network and your proxy, and try again.", True
    elif cause := _first(_CACHE_CHANGED, output):
        hint, may_pass = "Another command changed Podman's images meanwhile. Try again.", True
    elif killed or _first("exit status 137$", output[-1:]):
        cause, hint = "it was killed", "Memory may have run out. Free some, and try again."
    else:
        cause = _first(_REPORTS_ERROR, own) or (own or output or ["Podman gave no reason"])[-1]
    message = f"Building the image failed{place}: {cause.strip().rstrip('.')[:300]}."
    return BuildFailed(message, hint, "\n".join(output[-20:]), may_pass=may_pass)


def _first(pattern: str, lines: Sequence[str]) -> str | None:
    return next((line for line in lines if re.search(pattern, line, re.IGNORECASE)), None)


def _shortened(step: str) -> str:
    with suppress(ValueError, TypeError):
        if step.startswith("RUN ["):
            step = "RUN " + shlex.join(json.loads(step[4:]))
    step = " ".join(step.split())
    return step if len(step) <= 120 else f"{step[:117]}..."
