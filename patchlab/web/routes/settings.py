"""Tools' keys and logins, `doctor`'s findings, and the user's defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from starlette.responses import Response

from patchlab.errors import PatchlabError
from patchlab.web.calls import Call
from patchlab.web.operations import Dialog, Done, Operation

_YES_OR_NO = {"true": "Yes", "false": "No"}


@dataclass(frozen=True)
class Setting:
    name: str  # In configuration.yaml.
    label: str
    default: str
    help: str
    choices: Mapping[str, str] = field(default_factory=dict)
    unset: object = None  # What is written for the default.


def page(call: Call) -> Response:
    setup, problem = call.client.setup, None
    try:
        written = setup.settings()
    except PatchlabError as error:
        written, problem = {}, error
    tools = [] if problem else setup.access()
    settings = [(one, _as_text(written.get(one.name))) for one in _settings(written, [one.name for one in tools])]
    return call.page("settings.html", tools=tools, checks=setup.doctor(), settings=settings, problem=problem)


def save(call: Call) -> Response:
    """Only what the user has changed on the page, so that edits to the file since then stay."""

    def work(operation: Operation) -> Done:
        setup, changed = operation.client.setup, {}
        for one in _settings(setup.settings(), ()):
            if (text := call.text(one.name).strip()) != call.text(f"was.{one.name}"):
                changed[one.name] = _as_value(text) if text else one.unset
        return Done(f"Saved in {setup.change_settings(changed)}." if changed else "Nothing has changed.", "/settings")

    return call.start("Saving the defaults", work)


def confirm_check(call: Call) -> Response:
    return call.part("dialogs/check.html", tool=call.text("tool"))


def check(call: Call) -> Response:
    def work(operation: Operation) -> Dialog:
        result = operation.finish(operation.client.check_tool(call.text("tool")))
        return Dialog("dialogs/checked.html", {"result": result})

    return call.start(f"Checking {call.text('tool')}", work)


def _settings(written: Mapping[str, object], tools: Sequence[str]) -> list[Setting]:
    tool = "defaults.tool" if written.get("defaults.tool") else "default_tool"  # The first outranks the second.
    networks = {one: one for one in ("allowlist", "none", "open")}
    return [
        Setting(tool, "Tool", "none", "What a new task starts with.", {one: one for one in tools}),
        Setting("defaults.network", "Network", "allowlist", "What a sandbox can reach.", networks),
        Setting("defaults.timeout", "Time limit", "none", "When a tool is ended, such as 90s, 10m or 2h."),
        Setting("defaults.install", "Install dependencies", "yes", "Done before the tool starts.", _YES_OR_NO),
        Setting("defaults.user_setup", "Bring my set-up", "yes", "Your settings, hooks and MCP servers.", _YES_OR_NO),
        Setting("resource_limits.memory", "Memory", "by machine", "For each sandbox, such as 4g. 0 is no limit."),
        Setting("resource_limits.cpus", "Cores", "by machine", "For each sandbox, such as 1.5. 0 is no limit."),
        Setting("concurrent_runs", "Runs at once", "by machine", "Further unattended runs wait in the queue."),
        Setting("notifications", "Notifications", "yes", "A bell and a desktop notice.", _YES_OR_NO, unset=True),
    ]


def _as_text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _as_value(text: str) -> object:
    return text == "true" if text in _YES_OR_NO else int(text) if text.isdecimal() and len(text) < 19 else text


ROUTES = [
    ("GET", "/settings", page),
    ("POST", "/settings", save),
    ("GET", "/settings/check", confirm_check),
    ("POST", "/settings/check", check),
]
