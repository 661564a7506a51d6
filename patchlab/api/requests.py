"""From a call's keywords to the core's typed requests. Every rule about which go together is here."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast, get_args

from patchlab.api.keywords import Keywords
from patchlab.context import Context
from patchlab.errors import UsageError
from patchlab.labs.lab import LAB_ID
from patchlab.planning.request import GivenOptions, SessionRequest, StartingPoint
from patchlab.records.lab import Limits, Network
from patchlab.settings import values
from patchlab.settings.configuration import check_image_name
from patchlab.settings.hosts import parse_host_pattern, parse_port_number, parse_private_pattern
from patchlab.verify.options import VerifyOptions
from patchlab.workspace.clones import clone_folder
from patchlab.workspace.git_urls import GitUrl, is_url, parse_url
from patchlab.workspace.paths import matcher


def session_request(context: Context, given: Keywords, sources: Sequence[Path], name: str | None) -> SessionRequest:
    given.refuse_together(["no_interactive"], ["prompt", "issue"])
    given.refuse_together(["verify"], ["detach", "no_interactive", "conversation"])
    given.refuse_together(["conversation"], ["issue", "no_interactive"])
    is_detached = given["detach"] or given["conversation"]
    mounts, secrets = given.many("mount", str), given.many("allow_secret", str)
    if len(mounts) > len(sources):
        raise UsageError("There are more --mount names than sources.", "The Nth --mount names the Nth source.")
    if given["remember"] and not (secrets or given["allow_host"] or given["allow_private_host"]):
        raise UsageError("There is nothing to --remember.", "Pass it with --allow-secret or --allow-host.")
    return SessionRequest(
        sources=list(itertools.zip_longest(sources, mounts)),
        options=_options(context, given),
        limits=Limits(
            given.one("memory", values.parse_memory),
            given.one("cpus", values.parse_cpus),
            given.one("pids_limit", values.parse_pids),
            given.one("blkio_weight", values.parse_blkio_weight),
        ),
        name=name,
        prompt=given["prompt"],
        mode="idle" if given["no_interactive"] else "detached" if is_detached else "attached",
        conversation=bool(given["conversation"]),
        context_files=given.many("context", context.path),
        variables=dict(given.many("env", values.parse_variable)),
        secrets=secrets,
        remember=bool(given["remember"]),
        rebuild=bool(given["force_rebuild"]),
        from_user=True,
    )


def sources_of_new_lab(context: Context, given: Keywords) -> Sequence[Path]:
    """None at all leaves them to .patchlab.json. A mount name alone is for the working folder."""
    folders = [one if isinstance(one, Path) else clone_folder(context, one) for one in _sources(context, given)]
    return folders or ([context.working_folder] if given["mount"] else [])


def added_sources(context: Context, given: Keywords) -> Sequence[Path]:
    found = _sources(context, given)
    if any(isinstance(one, GitUrl) for one in found):
        raise UsageError("Only a new lab takes a URL as a source.", "Clone it, and give its folder.")
    return [one for one in found if isinstance(one, Path)]


def starting_point(context: Context, given: Keywords) -> StartingPoint:
    given.refuse_together(["from_"], ["pr"])
    urls = [one for one in _sources(context, given) if isinstance(one, GitUrl)]
    return StartingPoint(given.one("from_", parse_ref), given.number("pr", 1), urls)


def with_start(context: Context, request: SessionRequest, point: StartingPoint, issue: str | None) -> SessionRequest:
    """This may clone, fetch and ask a forge."""
    if point.ref or point.pull_request or point.urls:
        from patchlab.planning.starting_point import locate_start

        request = locate_start(context, request, point)
    if issue is not None:
        from patchlab.planning.issue_prompt import with_issue

        request = with_issue(context, request, issue)
    return request


def verify_options(given: Keywords) -> VerifyOptions:
    accept, scope, code = (given.many(name, str) for name in ("accept", "scope", "code"))
    if not all(pattern.strip() for pattern in accept):
        raise UsageError("--accept was given an empty name.", "Give a test's id as the report has it, or a glob.")
    matcher(scope + code)
    fallbacks = given.many("fallback", values.parse_tool)
    if fallbacks and (not given["verifier"] or {*fallbacks} == {given["verifier"]}):
        raise UsageError("A --fallback takes over from a verifier.", "Name another tool with --verifier.")
    found = {
        "fallbacks": fallbacks,
        "tests": given.many("test", values.parse_command),
        "reruns": given.number("reruns", 0, 100),
        "timeout": given.one("timeout", values.parse_duration),
        **{name: given[name] for name in ("patched_dependencies", "exhaustive", "verifier", "task")},
    }
    return VerifyOptions(accept=accept, scope=scope, code=code, **_without_absent(found))


def verify_request(given: Keywords) -> SessionRequest:
    found = {"image": given.one("image", check_image_name), "network": given.choice("network", ("none", "open"))}
    options = _without_absent(found | {"tool": given["tool"], "install": given["install"]})
    return SessionRequest(
        options=cast("GivenOptions", options),
        limits=Limits(given.one("memory", values.parse_memory)),
        variables=dict(given.many("env", values.parse_variable)),
    )


def parse_lab_name(name: str) -> str:
    if not name or len(name) > 64 or name[0] == "-" or not all(one.isalnum() or one in "._-" for one in name):
        raise ValueError(f"'{name}' cannot be a name; use up to 64 letters, digits and ._-")
    if LAB_ID.fullmatch(name):
        raise ValueError(f"'{name}' would pass for a lab's id")
    return name


def parse_source(context: Context, text: str) -> Path | GitUrl:
    """A folder that exists is never taken for `host:path`."""
    is_remote = is_url(text) and ("://" in text or not os.path.lexists(context.path(text)))
    return parse_url(text) if is_remote else context.path(text)


def _sources(context: Context, given: Keywords) -> Sequence[Path | GitUrl]:
    return given.many("source", lambda text: parse_source(context, text))


def parse_ref(text: str) -> str:
    if not text.strip() or text.startswith("-") or not text.isprintable():
        raise ValueError(f"{text!r} is not a branch, a tag or a commit")
    return text


def _options(context: Context, given: Keywords) -> GivenOptions:
    given.refuse_together(["allow_socket_mount"], ["deny_socket_mount"])
    options = _without_absent(
        {
            **{name: given[name] for name in ("tool", "include_secrets", "install", "user_setup")},
            "image": given.one("image", check_image_name),
            "include": given.many("include", str),
            "exclude": given.many("exclude", str),
            "scope": given.many("scope", str),
            "history": given.number("history", 0),
            "copies": given.many("copy", lambda text: values.parse_copy(context, text, context.working_folder)),
            "timeout": given.one("timeout", values.parse_duration),
            "network": given.choice("network", get_args(Network)),
            "allowed_hosts": given.many("allow_host", parse_host_pattern),
            "private_hosts": given.many("allow_private_host", parse_private_pattern),
            "host_ports": given.many("host_port", parse_port_number),
            "ports": given.many("port", values.parse_port),
            "socket": True if given["allow_socket_mount"] else False if given["deny_socket_mount"] else None,
        }
    )
    # To allow a host is to ask for the allowlist.
    if {"allowed_hosts", "private_hosts"} & options.keys() and options.setdefault(
        "network", "allowlist"
    ) != "allowlist":
        raise UsageError(f"--network {options['network']} has no hosts to allow.", "Pass --network allowlist.")
    if given["tool_arguments"] is not None:  # An empty list takes back a lab's arguments.
        options["tool_arguments"] = given.many("tool_arguments", str)
    return cast("GivenOptions", options)


def _without_absent(found: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in found.items() if value is not None and value != ()}
