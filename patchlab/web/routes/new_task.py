"""The form for a new task, with its preflight and its chooser of folders."""

import os
from pathlib import Path
from typing import Any

from starlette.responses import Response

from patchlab.api.client import Patchlab
from patchlab.api.preflight import Preflight
from patchlab.errors import PatchlabError, UsageError, counted
from patchlab.web.calls import Call
from patchlab.web.operations import Done, Operation

_MOST_ENTRIES = 500


def form(call: Call) -> Response:
    recent = [*dict.fromkeys(root for lab in reversed(call.client.labs()) for root in lab.roots)]
    here = [str(one) for one in (Path.cwd(), *Path.cwd().parents) if (one / ".git").exists()]
    settings = call.client.setup.settings()
    return call.page(
        "new_task.html",
        tools=call.client.setup.access(),
        default_tool=settings.get("defaults.tool") or settings.get("default_tool"),
        first=next(iter([*here, *recent]), ""),
        recent=recent[:6],
    )


def preflight(call: Call) -> Response:
    try:
        keywords = _keywords(call, call.client)
        found = call.client.preflight(**keywords, tool=call.word("tool"))
    except PatchlabError as error:
        keywords, found = {}, Preflight(blockers=[error])
    if call.text("mode") == "run":
        others = {*call.lines("rival"), *map(call.word, ("planner", "reviewer", "fallback"))} - {call.word("tool")}
        found.warnings += [line for tool in call.client.setup.access() if tool.name in others for line in tool.missing]
        found.tests = call.lines("test") or found.tests
    return call.part("parts/preflight.html", found=found, scope=keywords.get("scope"))


def start(call: Call) -> Response:
    task, tool = call.text("task").strip(), call.word("tool")
    if not task:
        raise UsageError("There is no task.", "Say what the tool is to do.")

    def queue(operation: Operation) -> Done:
        run = operation.client.run(
            task,
            **_keywords(call, operation.client),
            tool=[*dict.fromkeys(filter(None, [tool, *call.lines("rival")]))],
            planner=call.word("planner"),
            reviewer=call.word("reviewer"),
            fallback=call.lines("fallback"),
            test=call.lines("test"),
        )
        return Done(f"Queued {counted(len(run.race) or 1, 'run')}.", f"/labs/{run.id}")

    def create(operation: Operation) -> Done:
        job = operation.client.create(**_keywords(call, operation.client), tool=tool, prompt=task, conversation=True)
        return Done("The lab has started.", f"/labs/{operation.finish(job).id}")

    return call.start("Starting the task", queue if call.text("mode") == "run" else create)


def folder(call: Call) -> Response:
    path = Path(os.path.expanduser(call.word("path") or ".")).resolve()  # noqa: PTH111 (Path's raises on `~nobody`)
    path = next(one for one in (path, *path.parents) if one.is_dir())
    with os.scandir(path) as found:
        usable = (one for one in found if one.name != ".git" and one.name.isprintable())
        entries = sorted(usable, key=lambda one: (not one.is_dir(), one.name[0] == ".", one.name.lower()))
    shown = [(one, os.path.lexists(f"{one.path}/.git")) for one in entries[:_MOST_ENTRIES]]
    return call.part("dialogs/folder.html", path=path, entries=shown, more=len(entries) - len(shown))


def _keywords(call: Call, client: Patchlab) -> dict[str, Any]:
    if not (places := call.lines("source")):
        raise UsageError("No folder is chosen.", "Give a folder of a git repository.")
    own = {"name": call.word("name"), "from_": call.word("ref"), "network": call.word("network")}
    return {**client.keywords_for(places), **own}


ROUTES = [
    ("GET", "/new", form),
    ("POST", "/new", start),
    ("POST", "/new/preflight", preflight),
    ("GET", "/new/folder", folder),
]
