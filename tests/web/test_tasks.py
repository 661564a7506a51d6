"""Starting a task in the browser, and following it."""

import json

from playwright.sync_api import expect

from tests.support import agent
from tests.support.browser import MARKUP
from tests.support.crew import REJECT, Crew
from tests.support.web import NAME


def test_from_an_empty_list_to_a_lab_that_outlives_the_server(user, browse):
    settings = json.dumps({"requirements": {"environment_variables": {"NOTE": "<b>bold</b>"}}})
    project = user.repository(files={NAME: MARKUP, "Makefile": "test:\n\ttrue\n", ".patchlab.json": settings})
    project.write({".env": "TOKEN=made-up\n"})
    agent.add(user)
    with browse() as app:
        page, start = app.page, app.page.get_by_role("button", name="Start")
        app.shows("No labs yet")
        app.check("labs-empty")
        page.keyboard.press("n")
        app.fill(
            "Task",
            f"echo; cat '<'*; echo; grep -h 'Change only' /patchlab/briefing.md; echo new > new.txt; ask # {MARKUP}",
        )
        app.fill("Folders or files", "nowhere")
        page.get_by_label("Tool", exact=True).select_option("agent")
        app.shows("does not exist. Name a folder of a git repository.", page.locator("aside"))
        expect(start).to_be_disabled()

        app.press("Browse…")
        app.confirm("project/")
        app.shows(NAME, app.dialog)
        app.check("chooser")
        app.press("Choose file", app.dialog.locator("li", has_text=NAME))
        app.fill("Folders or files", page.get_by_label("Folders or files").input_value().removeprefix("nowhere\n"))
        page.get_by_label("Network").select_option("none")
        page.reload()
        for text in (f"Scope/{NAME}", "Withheld.env", "make test", "is not trusted. You will be asked"):
            app.shows(text, page.locator("#preflight"))
        app.check("new-task")
        assert user.json("list") == []

        project.git("rm", "--quiet", "Makefile")  # Or an image with make would be built.
        start.click()
        asked = user.run("trust", project, code=1).err.splitlines()[1]
        app.shows(asked.strip(), app.dialog)
        app.check("trust")
        app.confirm("Trust them")
        app.shows("The lab has started.")
        app.shows(MARKUP, page.locator("#output"))
        app.shows("Change only the paths that match", page.locator("#output"))
        app.shows("waiting", page.locator(".facts"))
        app.check("lab")
        (lab,) = (one["id"] for one in user.json("list"))

        page.context.set_offline(True)
        expect(page.get_by_role("alert")).to_contain_text("The connection to Patchlab is lost")
        app.check("offline")
        user.run("send", lab, "echo $((6 * 7))")
        page.context.set_offline(False)
        app.shows("42", page.locator("#output"))
        expect(page.get_by_role("alert")).to_be_hidden()

        app.press("Stop")
        app.shows("Stopped. Its work so far is kept.")
        app.fill("Message", "echo $((6 * 8))\necho $((6 * 9))")
        page.keyboard.press("Control+Enter")
        app.shows("48 54", page.locator("#output"))
        expect(page.get_by_label("Message", exact=True)).to_be_empty()
        app.follow("Labs")
        app.shows("Needs you 1")
        app.check("labs")
        page.keyboard.press("?")
        app.shows("New task (n)", app.dialog)
    assert (user.lab(lab)["status"], user.lab(lab)["activity"]) == ("running", "idle")
    assert user.verify(lab, "--test=true", "--reruns=0")["verdict"] == "out_of_scope"


def test_a_race_shows_its_plans_attempts_and_reviews_side_by_side(user, browse):
    crew = Crew(user)
    crew.project.write({".patchlab.json": '{"run": {"retries": 0}}'})
    user.run("trust", crew.project, "--yes")
    plan = json.dumps({"summary": MARKUP, "steps": ["Edit word.txt"]})
    crew.add("planning", """planner='result=$(printf %s "$PLAN")';""", "passed_variables: [PLAN]\n")
    crew.add("rival", """executor='result=${result/Mended it/Tried}; touch other';""")
    crew.add("strict", f"reviewer={json.dumps(REJECT)};")
    with browse(cwd=crew.project, environment={"PLAN": plan}) as app:
        app.go("/new")
        app.fill("Task", "Mend \x1b[31mthe word")
        app.page.get_by_label("Tool", exact=True).select_option("scripted")
        app.press("Start")
        app.shows("which is not text", app.dialog)
        app.confirm("Back")
        app.fill("Task", "Mend the word")
        app.fill("Folders or files", "word.txt")
        app.page.get_by_label("Unattended").check()
        for label, value in {
            "Tool": "scripted",
            "Planner": "planning",
            "Reviewer": "strict",
            "Network": "none",
        }.items():
            app.page.get_by_label(label, exact=True).select_option(value)
        app.page.locator(".ticks").get_by_text("rival").click()
        app.fill("Test commands", "sh run.sh")
        app.check("new-run")
        app.press("Start")
        app.shows("Queued 2 runs.")
        expect(app.page.locator(".race h3")).to_have_text(["scripted rejected", "rival rejected"])
        for text in (MARKUP, "Edit word.txt", "Mended it.", "Tried.", "reject by strict", "It needs a note."):
            app.shows(text)
        app.check("run")
        app.follow("rival")
        app.shows("The work may change only /word.txt, and it changes other.")
        app.follow("Open the report")
        app.shows("Out of scope", app.page.locator(".report h1"))
