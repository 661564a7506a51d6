from playwright.sync_api import expect

from tests.support import suites
from tests.support.browser import MARKUP
from tests.support.crew import FILES, Crew

SETTINGS = """\
# My settings
defaults:  # For every project
  network: none  # The safest
  # Ten minutes are plenty.
  timeout: 10m
  # The end
"""


def test_a_verification_is_followed_and_its_updated_test_accepted(user, browse):
    project = user.repository(files=FILES | {"word.txt": "right\n", "markup": MARKUP})
    lab = user.session(
        project, """echo howdy > word.txt; echo "cat markup >&2; grep -q howdy word.txt" > tests/word"""
    ).id
    with browse() as app:
        app.go(f"/labs/{lab}")
        app.press("Verify…")
        app.fill("Test commands", "sh run.sh")
        app.check("verify")
        app.confirm("Verify")
        app.shows("Verifying…", app.dialog)
        app.confirm("Hide")
        app.follow("Evidence")
        app.shows("Verifying: done.")
        app.press("Show")
        app.shows("Tests changed", app.page.locator(".report h1"))
        app.shows(MARKUP)
        app.check("report")
        app.page.get_by_label("tests/word").check()
        app.press("Accept and verify again")
        app.shows("Verified", app.page.locator(".report h1"))
        app.shows("Replay of")
        app.follow("Review the lab")
        app.shows("verified", app.page.locator(".facts"))
        app.follow("Evidence")
        app.check("evidence")
        app.press("Open sample evidence")
        app.shows("SAMPLE. Nothing was run")
    user.run("apply", lab, "--require-verified")


def test_settings_tools_and_a_benchmarks_report(user, browse):
    project = Crew(user).project
    project.commit({"word.txt": "right\n", "tests/word": "grep right word.txt\n"}, f"Mend {MARKUP}")
    user.bench("mine", project, "--out=tasks", suites.TEST)
    user.bench("run", "tasks", "--agent=oracle")
    user.configure(SETTINGS)
    key, file = "made-up-key-q7vz3kx9w2mjh5tr8bn4", user.home / ".config/patchlab/configuration.yaml"
    with browse(environment={"OPENAI_API_KEY": key}) as app:
        page, row = app.page, lambda name: app.page.locator(".tools li", has_text=name)
        app.follow("Settings")
        app.shows("has a key", row("codex"))
        app.shows("no key", row("gemini"))
        app.shows("Podman", page.locator(".finding").nth(1))
        assert key not in page.content()
        app.check("settings")
        app.press("Check…", row("scripted"))
        app.shows("They spend tokens.", app.dialog)
        app.confirm("Run the check")
        app.shows("scripted can play planner, executor, reviewer", app.dialog)
        app.check("tool-check")
        app.confirm("Close")

        app.fill("Time limit", "soon")
        app.press("Save")
        app.shows("'soon' is not a duration", app.dialog)
        assert file.read_text() == SETTINGS
        app.confirm("Back")
        app.fill("Time limit", "2h")
        app.fill("Runs at once", "3")
        file.write_text(SETTINGS.replace("none", "open"))
        app.press("Save")
        app.shows("Saved in")
        assert file.read_text() == SETTINGS.replace("none", "open").replace("10m", "2h") + "concurrent_runs: 3\n"
        expect(page.get_by_label("Network")).to_have_value("open")

        app.follow("Evidence")
        app.fill("Folder of tasks", "tasks")
        app.press("Open report")
        app.follow("solved")
        app.shows(MARKUP[:40], page.locator("body"))
        app.check("benchmark")
