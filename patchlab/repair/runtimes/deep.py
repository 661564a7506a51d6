"""An agent from the deepagents library, which can read the project and ask two subagents, and answers with a plan."""

from typing import Any

from deepagents import FilesystemPermission, SubAgent, create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend
from deepagents.middleware.filesystem import FilesystemMiddleware
from langchain.agents.middleware import AgentMiddleware, TodoListMiddleware
from langchain.agents.structured_output import StructuredOutputError, ToolStrategy
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.errors import GraphRecursionError
from pydantic import BaseModel, Field

from patchlab.repair.failures import Failure
from patchlab.repair.gate import Edit
from patchlab.repair.models import connect
from patchlab.repair.runtimes.interface import Proposal, Proposals, RepairTask
from patchlab.repair.runtimes.prompts import code_of, feedback_of, problem_of, rules_for

_MOUNT = "/repo/"
_TOOLS = f"The repository is at {_MOUNT}, and can only be read. End by calling RepairPlan."
_SUBAGENTS = {
    "localiser": (
        "Finds the code that causes a failure. Give it the issue and the tests' output.",
        f"Find the cause of the failure in {_MOUNT}. Answer with the file, the function, the lines and your reason.",
    ),
    "reviewer": (
        "Reviews edits before you submit them. Give it the issue and the edits.",
        f"Check the edits against the code in {_MOUNT}. Say whether they mend the cause, and what they could break.",
    ),
}


class Replacement(BaseModel):
    path: str = Field(description="From the repository's root.")
    old: str = Field(description="Text that is in the file exactly once, without line numbers.")
    new: str


class RepairPlan(BaseModel):
    """Submit the repair, to be checked and tested."""

    cause: str = Field(description="What is wrong, in a sentence or two.")
    edits: list[Replacement]


class _NoSubagents(AgentMiddleware[Any, Any, Any]):
    """Takes the place of the library's middleware of this name, so that there is no tool for subagents."""

    name = "SubAgentMiddleware"


def propose(task: RepairTask) -> Proposals:
    agent, problem = _agent(task), ""
    messages: list[AnyMessage] = [HumanMessage(f"{problem_of(task)}\n\n{code_of(task.context)}")]
    for _ in range(task.job.attempts):
        try:
            state = agent.invoke({"messages": messages})
        except (StructuredOutputError, GraphRecursionError) as error:
            plan, problem = None, str(error)[:1000]
        else:
            plan, problem = state.get("structured_response"), "It did not call RepairPlan."
            messages = [one for one in state["messages"] if not (isinstance(one, AIMessage) and one.invalid_tool_calls)]
        if plan is None:
            messages.append(HumanMessage(f"Your answer could not be used. {problem}"))
        elif not plan.edits:
            return
        else:
            yield Proposal(tuple(Edit(e.path.removeprefix(_MOUNT), e.old, e.new) for e in plan.edits), plan.cause)
            messages.append(HumanMessage(feedback_of(task.rejections[-1])))
    if not task.rejections:
        raise Failure("malformed_output", f"The model gave no plan that could be read. {problem}")


def _agent(task: RepairTask) -> Any:
    # The library keeps long results and old messages in files, which must not land in the workspace.
    backend = CompositeBackend(StateBackend(), {_MOUNT: FilesystemBackend(task.workspace.root, virtual_mode=True)})

    def reading() -> AgentMiddleware[Any, Any, Any]:
        return FilesystemMiddleware(backend=backend, tools=["ls", "read_file", "glob", "grep"])

    subagents = [
        SubAgent(name=name, description=description, system_prompt=prompt, middleware=[reading()])
        for name, (description, prompt) in _SUBAGENTS.items()
    ]
    return create_deep_agent(
        connect(task.budget, task.evidence),
        system_prompt=f"{rules_for(task)}\n\n{_TOOLS}",
        backend=backend,
        middleware=[reading(), TodoListMiddleware(), *([] if task.job.subagents else [_NoSubagents()])],
        permissions=[FilesystemPermission(operations=["write"], paths=[f"{_MOUNT}**"], mode="deny")],
        subagents=subagents,
        response_format=ToolStrategy(RepairPlan, handle_errors=False),
    )
