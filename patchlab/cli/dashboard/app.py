"""The dashboard: a table of labs, a pane on the chosen one, and a box for a new task."""

import asyncio
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import DataTable, Footer, Input, Select, Static, Tab, Tabs

from patchlab import events
from patchlab.api.client import Patchlab
from patchlab.api.lab import Lab
from patchlab.api.text import escaped
from patchlab.cli.dashboard import readings
from patchlab.cli.dashboard.widgets import Dialog, TaskBox
from patchlab.errors import PatchlabError

_PATCHLAB = (sys.executable, "-P", "-m", "patchlab")
_WIDTHS = {
    "id": 8,
    "state": 10,
    "verdict": 13,
    "work": 11,
    "change": 18,
    "tool": 14,
    "base": 14,
    "time": 6,
    "place": 16,
}
_SHOWN_FROM = {"change": 100, "tool": 120, "time": 120, "place": 140, "base": 160}  # Columns of the screen.


class Dashboard(App[None]):
    CSS = """
    DataTable { height: auto; min-height: 2; max-height: 35%; overflow-x: hidden; }
    #pane { height: 1fr; padding: 0 1; }
    #box { height: 1; }
    #box Input { width: 1fr; }
    #box Select { width: 18; }
    """
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "DataTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("n", "focus('task')", "New task"),
        ("c", "cancel", "Cancel"),
        ("a", "attach", "Attach"),
        ("p", "apply", "Apply"),
        ("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False),
        Binding("escape", "focus('labs')", show=False),
        *(Binding(name[0], f"show('{name}')", show=False) for name in readings.PANES),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.patchlab = Patchlab(on_event=self._show_event)
        self.rows: list[readings.Row] = []
        self.table = DataTable[Text](id="labs", cursor_type="row", cursor_foreground_priority="renderable")
        self._columns: dict[str, int] = {}
        self._shown: tuple[str | None, str] = (None, "")
        self._wake = asyncio.Event()

    def compose(self) -> ComposeResult:
        tools = [name for name in self.patchlab.setup.tool_names() if name != "shell"]
        yield self.table
        tabs = Tabs(*(Tab(f"[u]{name[0].upper()}[/u]{name[1:]}", id=name) for name in readings.PANES))
        tabs.can_focus = False
        yield tabs
        with VerticalScroll(id="pane"):
            yield Static(id="text")
        with Horizontal(id="box"):
            yield TaskBox(
                placeholder=f"A task for {escaped(Path.cwd().name)}; Enter queues it", id="task", compact=True
            )
            yield Select([(name, name) for name in tools], prompt="default tool", compact=True)
        yield Footer()

    def on_mount(self) -> None:
        self._refresh_rows()
        self._refresh_pane()

    def _show_event(self, event: events.Event) -> None:
        """Warnings would repeat at each reading, so only news of recovered labs and runs is shown."""
        if isinstance(event, events.Info) and event.code != "run_sessions" and self.is_running:
            self.notify(escaped(event.message), markup=False)

    @property
    def chosen(self) -> readings.Row | None:
        return self.rows[self.table.cursor_row] if self.table.cursor_row < len(self.rows) else None

    @work
    async def _refresh_rows(self) -> None:
        while True:
            with suppress(PatchlabError, OSError):  # As when a lab is destroyed meanwhile. The next reading is near.
                self._show_rows(await asyncio.to_thread(readings.rows, self.patchlab))
            await asyncio.sleep(1)

    def _show_rows(self, rows: list[readings.Row]) -> None:
        columns = {name: n for name, n in _WIDTHS.items() if self.size.width >= _SHOWN_FROM.get(name, 0)}
        columns["task"] = max(10, self.size.width - sum(columns.values()) - 2 * len(columns) - 2)
        if columns == self._columns and [row.id for row in rows] == [row.id for row in self.rows]:
            for row, name in (
                (new, name) for new, old in zip(rows, self.rows, strict=True) if new != old for name in columns
            ):
                self.table.update_cell(row.id, name, row.cell(name))
        else:
            chosen = self.chosen
            self.table.clear(columns=True)
            for name, width in columns.items():
                self.table.add_column("REPOSITORY" if name == "place" else name.upper(), width=width, key=name)
            for row in rows:
                self.table.add_row(*map(row.cell, columns), key=row.id)
            self.table.move_cursor(row=next((n for n, row in enumerate(rows) if chosen and row.id == chosen.id), 0))
        earlier = {row.id: row for row in self.rows}
        if any(row.needs_user_since(earlier[row.id]) for row in rows if row.id in earlier):
            self.bell()
        self.rows, self._columns = rows, columns

    @on(DataTable.RowHighlighted)
    @on(Tabs.TabActivated)
    def _look_again(self) -> None:
        self._wake.set()

    @work
    async def _refresh_pane(self) -> None:
        tabs, pane, text = self.query_one(Tabs), self.query_one("#pane"), self.query_one("#text", Static)
        while True:
            self._wake.clear()
            row, name = self.chosen, tabs.active or "summary"
            showing = (row.id if row else None, name)
            try:
                content = (
                    await asyncio.to_thread(readings.PANES[name], Lab(self.patchlab, row.id), row.lab)
                    if row
                    else Text("No labs. n queues a task.")
                )
            except (PatchlabError, OSError) as error:
                content = Text(escaped(str(error)), "red")
            at_end = pane.is_vertical_scroll_end or showing != self._shown
            if content != text.content:
                text.update(content)
            if name == "log" and at_end:
                pane.scroll_end(animate=False)
            elif showing != self._shown:
                pane.scroll_home(animate=False)
            self._shown = showing
            with suppress(TimeoutError):  # A running sandbox's diff costs a look at all its files.
                await asyncio.wait_for(self._wake.wait(), 3 if name == "diff" else 1)

    def action_show(self, name: str) -> None:
        self.query_one(Tabs).active = name

    @on(Select.Changed)
    def _back_to_the_task(self) -> None:
        if self.query_one(Select).has_focus_within:
            self.call_after_refresh(self.query_one(Input).focus)

    @on(Input.Submitted)
    @work
    async def _submit(self, event: Input.Submitted) -> None:
        tool = self.query_one(Select).selection
        event.input.disabled = True
        self.table.focus()
        worked, said = await _patchlab("run", "-", *([f"--tool={tool}"] if tool else []), stdin=event.value)
        event.input.disabled = False
        if worked:
            event.input.clear()
            self._show_rows(await asyncio.to_thread(readings.rows, self.patchlab))
            self.table.move_cursor(row=0)
        if not worked or "Warning:" in said:
            self.push_screen(Dialog(said))

    @work
    async def action_cancel(self) -> None:
        if row := self.chosen:
            verb = "cancel" if row.lab.in_queue else "stop"
            if verb == "stop" and row.lab.state != "running":
                self.notify(f"Nothing is running in {row.id}.")
            elif await self.push_screen_wait(Dialog(f"{row.id} {row.task}\nIts work is kept.", f"{verb.title()} it?")):
                worked, said = await _patchlab(verb, row.id)
                self.notify(f"Ended {row.id}.") if worked else self.push_screen(Dialog(said))

    @work
    async def action_apply(self) -> None:
        if row := self.chosen:
            possible, said = await _patchlab("apply", row.id, "--all", "--dry-run")
            possible = possible and row.work in ("unapplied", "unextracted")
            if await self.push_screen_wait(Dialog(said, "Apply it?" if possible else "")) and possible:
                self.push_screen(Dialog((await _patchlab("apply", row.id, "--all"))[1]))

    def action_attach(self) -> None:
        if row := self.chosen:
            with self.suspend():
                print(f"Joining {row.id}. To come back: Ctrl-C from a run's stage, or else Ctrl-] twice.")
                usual = signal.signal(signal.SIGINT, lambda _number, _frame: None)  # It is meant for the command.
                code = subprocess.call([*_PATCHLAB, "attach", row.id])
                signal.signal(signal.SIGINT, usual)
            if code == 125:
                self.notify(f"No tool is running in {row.id}.")


async def _patchlab(*arguments: str, stdin: str = "") -> tuple[bool, str]:
    """Whether the command succeeded, and what it said. With no terminal, it asks nothing and outlives this one."""
    done = await asyncio.to_thread(
        subprocess.run,
        [*_PATCHLAB, *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    return done.returncode == 0, done.stderr
