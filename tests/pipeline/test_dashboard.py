"""The real dashboard, headless, over real labs and runs."""

import asyncio
import time

from textual.events import Paste

from patchlab.cli.dashboard.app import Dashboard
from patchlab.cli.dashboard.widgets import Dialog


def use(scenario, size):
    async def main():
        app = Dashboard()
        async with app.run_test(size=size) as pilot:

            async def see(*texts):
                deadline = time.monotonic() + 120
                while True:
                    screen = "\n".join(strip.text for strip in app.screen._compositor.render_strips())
                    if all(text in screen for text in texts):
                        return screen
                    assert time.monotonic() < deadline, screen
                    await pilot.pause(0.2)

            await scenario(pilot, see)

    asyncio.run(main())


def test_a_task_is_queued_followed_and_applied(user, crew, monkeypatch):
    user.configure("default_tool: scripted\n")
    crew.project.commit({".patchlab.json": '{"network": {"mode": "none"}, "run": {"tests": ["sh run.sh"]}}'})
    monkeypatch.chdir(crew.project)

    async def scenario(pilot, see):
        await see("No labs")
        await pilot.press("n")
        pilot.app.post_message(Paste("Mend\n[b]it"))
        await see("Mend [b]it")
        await pilot.press("enter")
        await see("is not trusted")
        user.run("trust", crew.project, "--yes")
        await pilot.press("enter", "n", "enter")
        await see("succeeded", "verified", "unapplied", "Mend [b]it", "1. Edit word.txt")
        await pilot.press("d")
        await see("-wrong", "+right")
        await pilot.press("p")
        await see("would add 1 commit", "Apply it?")
        await pilot.press("n")
        assert crew.project.read("word.txt") == "wrong\n" and not isinstance(pilot.app.screen, Dialog)
        await pilot.press("p")
        await see("Apply it?")
        await pilot.press("y")
        await see("added 1 commit")

    use(scenario, (80, 24))
    assert crew.project.subjects()[0] == "Mend [b]it"


def test_the_log_and_the_diff_are_live_and_plain_text_and_a_run_can_be_cancelled(user, crew):
    plain = user.session(crew.project, "echo An older lab").id
    lab = crew.queue(executor=r"printf '[red]x[/] \033[31mred\033]0;title\007 \033c\n'; hold")["id"]

    async def scenario(pilot, see):
        await see(plain, lab, "executing", "REPOSITORY")
        await pilot.press("l")
        assert "\x1b" not in await see("[red]x[/] red \\x1bc", "holding")
        await pilot.press("d")
        await see("+right")
        await pilot.press("c")
        await see("Cancel it?")
        await pilot.press("y")
        await see("cancelled")
        await pilot.press("down", "l")
        await see("An older lab")
        assert pilot.app.chosen.id == plain

    use(scenario, (200, 50))
    assert crew.work(lab) == {"word.txt"}


def test_attach_leaves_the_dashboard_and_comes_back(user, crew):
    lab = crew.queue(planner="while sleep 0.2; do echo holding; done")["id"]
    crew.await_hold(lab, "planning")
    terminal = user.at_terminal("watch", cwd=crew.project)
    terminal.expect("planning")
    terminal.send("a")
    terminal.expect(f"Joining {lab}")
    terminal.expect("holding")
    terminal.sendintr()
    terminal.expect("VERDICT")
    terminal.send("q")
    terminal.read()
    assert (terminal.wait(), crew.state(lab)) == (0, "planning")
    assert "needs a terminal" in user.run("watch", code=1).err
