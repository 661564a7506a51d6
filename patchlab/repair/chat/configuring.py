"""The commands that configure later runs."""

from patchlab.errors import UsageError
from patchlab.repair.chat.conversation import Chat, Command, usage_error
from patchlab.repair.chat.transcript import Status, Step
from patchlab.repair.context import pinned
from patchlab.repair.extensions import read_profile
from patchlab.repair.instructions import read_instructions
from patchlab.repair.preflight import caps_of
from patchlab.repair.terminal import say

_BUDGETS = ("responses", "tokens", "cost", "seconds")
_STATUSES: dict[str, Status] = {
    "start": "in_progress",
    "done": "completed",
    "block": "blocked",
    "skip": "skipped",
    "pending": "pending",
}


def context(chat: Chat, text: str) -> None:
    """/context [show|add FILE[#SYMBOL]|remove FILE[#SYMBOL]|clear]  Pin code."""
    pins = chat.job.context_paths
    match text.split(maxsplit=1):
        case ["add", pin]:
            pinned(chat.workspace, [pin])
            chat.configure("context", context_paths=[*dict.fromkeys([*pins, pin])])
        case ["remove", pin]:
            if (kept := tuple(one for one in pins if pin not in (one, one.partition("#")[0]))) == pins:
                raise UsageError(f"{pin} is not pinned.", "")
            chat.configure("context", context_paths=kept)
        case ["clear"]:
            chat.configure("context", context_paths=[])
        case words if words not in ([], ["show"]):
            raise usage_error(context)
    say(*chat.job.context_paths or ["Nothing is pinned."])


def model(chat: Chat, name: str) -> None:
    """/model [NAME|clear]  The model."""
    if name:
        chat.configure("model", model=None if name == "clear" else name)
    say(f"Model: {chat.job.model_description or 'none'}. Runtime: {chat.job.chosen_runtime}.")


def runtime(chat: Chat, name: str) -> None:
    """/runtime [search|agentless|deepagents|clear]  What proposes the edits."""
    if name:
        chat.configure("runtime", runtime=None if name == "clear" else name)
    say(f"Runtime: {chat.job.chosen_runtime}")


def budget(chat: Chat, text: str) -> None:
    """/budget [responses|tokens|cost|seconds N|set RESPONSES TOKENS|clear]  The caps of each run. -1 lifts one."""
    match text.split():
        case [name, amount] if name in _BUDGETS:
            chat.configure("budget", **{f"max_{name}": amount.removeprefix("$")})
        case ["set", responses, tokens]:
            chat.configure("budget", max_responses=responses, max_tokens=tokens)
        case ["clear"]:
            chat.configure("budget", **{f"max_{name}": None for name in _BUDGETS})
        case [_, *_]:
            raise usage_error(budget)
    say(caps_of(chat.job))


def agent(chat: Chat, name: str) -> None:
    """/agent [NAME|clear]  The profile."""
    if name:
        read_profile(chat.workspace, chosen := None if name == "clear" else name)
        chat.note("profile", changes={"profile": chosen})
    say(f"Profile: {chat.state.profile or 'none'}")


def instructions(chat: Chat, text: str) -> None:
    """/instructions [show|reload|clear]  AGENTS.md and the like, which each run reads afresh. Also /memory."""
    if text not in ("", "show", "reload", "clear"):
        raise usage_error(instructions)
    if text in ("reload", "clear"):
        chat.configure("instructions", instructions=text == "reload", instruction_paths=[] if text == "clear" else None)
    files = read_instructions(chat.workspace, chat.job)
    chat.note("instructions_viewed", files=[*files])
    lines = [f"{path}:\n{content}" if text == "show" else path for path, content in files.items()]
    say(*lines or ["There are no instructions."])


def plan(chat: Chat, text: str) -> None:
    """/plan [show|set A; B|add STEP|start|done|block|skip|pending N|clear]  Steps. The model is told the open ones."""
    steps = list(chat.state.plan)
    match text.split(maxsplit=1):
        case ["set", listed]:
            steps = [Step(one.strip()) for one in listed.split(";") if one.strip()]
        case ["add", step]:
            steps.append(Step(step))
        case [verb, number] if verb in _STATUSES and number.isdecimal() and 0 < int(number) <= len(steps):
            steps[int(number) - 1] = Step(steps[int(number) - 1].text, _STATUSES[verb])
        case ["clear"]:
            steps = []
        case words if words not in ([], ["show"]):
            raise usage_error(plan)
    chat.note("plan", changes={"plan": steps})
    say(*[f"{number}. {one.text} ({one.status})" for number, one in enumerate(steps, 1)] or ["There is no plan."])


def feedback(chat: Chat, text: str) -> None:
    """/feedback [TEXT|show|clear]  Guidance for the model's later runs."""
    if text not in ("", "show"):
        chat.note("feedback", changes={"feedback": [] if text == "clear" else [*chat.state.feedback, text]})
    say(*chat.state.feedback or ["There is no feedback."])


COMMANDS: dict[str, Command] = {
    one.__name__: one for one in (context, model, runtime, budget, agent, instructions, plan, feedback)
}
