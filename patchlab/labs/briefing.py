"""The few lines that tell a lab's tool where it is."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from patchlab.planning.plan import Plan
from patchlab.sandbox.payload import STATE, Payload
from patchlab.sandbox.spec import SandboxSpec
from patchlab.settings.hosts import ANY_HOST, HOST_ALIAS
from patchlab.tools.manifest import container_path
from patchlab.workspace.paths import join

BRIEFING_FILE = f"{STATE}/briefing.md"
_README = "README.md"
_MOST_NAMES = 30


def with_briefing_arguments(plan: Plan) -> Plan:
    """Only for making the sandbox: a lab's record keeps just the user's own arguments."""
    own = [word.replace("{briefing_file}", BRIEFING_FILE) for word in plan.tool.manifest.briefing.arguments]
    return replace(plan, options=structs.replace(plan.options, tool_arguments=(*own, *plan.options.tool_arguments)))


def add_briefing(payload: Payload, plan: Plan, spec: SandboxSpec, context: Path, *, read_only: bool) -> None:
    """`context` holds the user's files for ~/context, if it exists. No file of the user's is replaced."""
    given = sorted(path.name for path in context.iterdir()) if context.is_dir() else []
    text = "".join(f"{line}\n" for line in _lines(plan, spec, given, read_only=read_only))
    payload.write(BRIEFING_FILE, text)
    if _README not in given:
        payload.write(f"{spec.home}/context/{_README}", text)
    values = {"briefing": text, "briefing_json": json.dumps(text, ensure_ascii=False), "briefing_file": BRIEFING_FILE}
    for file in plan.tool.manifest.briefing.files:
        if (path := container_path(file.path, spec.home)) not in spec.files:
            payload.write(path, re.sub(r"\{(briefing\w*)\}", lambda m: values.get(m[1], m[0]), file.content))


def _lines(plan: Plan, spec: SandboxSpec, given: Sequence[str], *, read_only: bool) -> Iterator[str]:
    yield "# Where you are"
    yield ""
    yield f"You are in a Patchlab sandbox, on a copy of the user's code. {BRIEFING_FILE} has this note, up to date."
    yield ""
    for source in plan.sources:
        folder = f"the folder {_quoted(source.mount.prefix)} of " if source.mount.prefix else ""
        place = _quoted(join("~/workspace", source.mount.at))
        yield f"- {place} is {folder}the repository {_quoted(source.host.root.name)}."
    if any(source.mount.at for source in plan.sources):
        yield "- One git repository, at `~/workspace`, holds all of it. Files outside those folders reach no branch."
    if read_only:
        yield "- This session is for reading: your edits and commits are thrown away."
    else:
        yield "- Your commits go back to the user as they are, and uncommitted work follows them. Do not push."
    if plan.options.scope:
        yield f"- Change only the paths that match {_listed(plan.options.scope)}, as in a .gitignore."
    yield from _service_lines(spec)
    yield "- The project's git hooks, if it has any, are set up already."
    yield "- Secrets, ignored files and excluded files were left out on purpose. Do not recreate them."
    files = f" The user also put {_listed(given)} there." if given else ""
    yield f"- `~/context/sources` has each source's branch, recent log and uncommitted diff.{files}"
    if plan.options.network != "none":
        yield "- You have no root, but `sudo apt-get install NAME` (on Alpine, `sudo apk add NAME`) installs a package."
    yield from _network_lines(spec)


def _network_lines(spec: SandboxSpec) -> Iterator[str]:
    policy = spec.policy
    if policy and policy.filtering:
        hosts = [*dict.fromkeys([*policy.allowed, *policy.private])]
        reach = "any public host" if ANY_HOST in hosts else f"only {_listed(hosts)}" if hosts else "no host yet"
        denied = f", but never {_listed(policy.denied)}" if policy.denied else ""
        yield f"- The network is a proxy, named in `https_proxy`. It allows {reach}{denied}."
        yield (
            "- If a host is refused (403), do not look for a way around. Go on without it, or tell the user which "
            "host you need and why: they can add it with `--allow-host`."
        )
    elif spec.network == "none":
        yield "- There is no network. If you need a host, tell the user which and why."
    else:
        yield "- The network is open."
    if policy and policy.host_ports:
        yield f"- The user's machine answers at {_listed([f'{HOST_ALIAS}:{port}' for port in policy.host_ports])}."


def _service_lines(spec: SandboxSpec) -> Iterator[str]:
    services = [one for one in spec.services if one.origin]
    for one in services:
        ports = f", on port {', '.join(map(str, one.ports[:_MOST_NAMES]))}" if one.ports else ""
        variables = f" See {_listed([*one.variables])}." if one.variables else ""
        place = _listed(["localhost", *one.hosts])
        yield f"- The service {_quoted(one.title)} ({_quoted(one.origin)}) runs at {place}{ports}.{variables}"
    if services:
        yield "- No other service runs, and editing a Compose file here starts none."


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(_quoted, names[:_MOST_NAMES])) + more


def _quoted(name: str) -> str:
    """A code span that the name cannot end. Outside one, some tools would read the file that an @ names."""
    return "`" + "".join(c if c.isprintable() and c != "`" else f"\\u{ord(c):04x}" for c in name) + "`"
