"""Reading a lab's work in the browser, commenting on it, and taking it."""

import base64
import shlex

from playwright.sync_api import expect

from tests.support import agent
from tests.support.browser import MARKUP
from tests.support.user import wait_until
from tests.support.web import NAME

PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
CODE = "".join(f"def step_{number}():\n    return {number}\n" for number in range(20))
EDITS = f"""
sed -i 's/return 1$/return "one"/; s/return 18$/return None/' api/steps.py
git mv api/old.txt api/new.txt; git commit -qm 'Rename it'
echo 'echo hello' > api/.envrc; echo {PICTURE} | base64 -d > web/dot.png
echo {shlex.quote(MARKUP)} > web/{shlex.quote(NAME)}
printf 'a\\xe2\\x80\\xaeb\\r\\n' > web/$'\\xe9'.txt; seq 810 > web/long.txt
"""


def turn(user, lab, script):
    user.run("send", lab, script)
    user.run("wait", lab, "--timeout=2m")


def test_comments_go_to_the_tool_and_what_is_applied_is_what_was_shown(user, browse):
    api, web = user.repository("api", {"steps.py": CODE, "old.txt": "kept\n"}), user.repository("web")
    agent.add(user, script=agent.SCRIPT.replace("eval ", """[[ $message = Address* ]] && echo "$message" || eval """))
    lab = agent.start(user, api, "--mount=api", "--source", web, "--mount=web")
    turn(user, lab, EDITS)
    with browse() as app:
        page = app.page
        file = lambda name: page.locator(".file", has=page.locator("h3", has_text=name))  # noqa: E731
        app.go(f"/labs/{lab}/review")
        shown, other_tab = page.url, page.context.new_page()
        other_tab.goto(shown)
        app.shows(MARKUP, file(NAME))
        app.shows("a\\u202eb\\r", file("\\xe9.txt"))
        app.shows("old.txt → new.txt", file("new.txt"))
        app.shows("may run on your machine", file(".envrc"))
        expect(file("steps.py").locator(".added .string.changed")).to_have_text('"one"')
        file("dot.png").scroll_into_view_if_needed()
        expect(file("dot.png").locator("img")).to_have_js_property("naturalWidth", 1)
        wait_until(lambda: page.mouse.wheel(0, 5000) or file("long.txt").locator("table").count() == 3)
        assert file("long.txt").locator(".code").all_inner_texts() == [str(number) for number in range(1, 811)]

        file("steps.py").focus()
        for key in ("ArrowDown",) * 5 + ("Enter",):
            page.keyboard.press(key)
        page.keyboard.insert_text("Why a word?")
        app.shows("Saved as a draft", file("steps.py"))
        other_tab.context.set_offline(True)
        other_tab.locator(".file", has_text="steps.py").locator(".added [data-side=new]").first.click()
        other_tab.locator(".comment-row textarea").fill("Keep the number.")
        app.shows("Not saved.", other_tab.locator(".comment-row"))
        other_tab.context.set_offline(False)
        app.shows("Saved as a draft", other_tab.locator(".comment-row"))
        other_tab.close()
        file(NAME).get_by_role("button", name="1").click()
        page.keyboard.insert_text(MARKUP)
        page.get_by_label("Layout").select_option("split")
        expect(page.locator(".split .comment-row textarea").first).to_have_value("Why a word?\nKeep the number.")
        app.check("review-split")
        page.get_by_label("Layout").select_option("unified")
        expect(page.locator(".split")).to_have_count(0)
        page.evaluate("sessionStorage.clear()")
        page.reload()
        expect(page.locator(".comment-row textarea").last).to_have_value(MARKUP)
        app.check("review")
        file(".envrc").get_by_label("Apply this file").uncheck()
        app.press("Publish…")
        app.shows("you have unticked some", app.dialog)

        turn(
            user, lab, "sed -i '1i # Steps' api/steps.py; echo later > api/later.txt; git add api; git commit -qm Later"
        )
        app.go(f"/labs/{lab}/review")
        expect(file(".envrc").get_by_label("Apply this file")).not_to_be_checked()
        expect(page.get_by_label("Comment on line 5")).to_have_value("Why a word?\nKeep the number.")
        app.follow("Show only what has changed since")
        expect(page.locator(".file h3")).to_have_text(["later.txt", "steps.py"])
        app.press("Comments 2")
        app.shows("Send 2 comments as one message", app.dialog)
        app.check("comments")
        app.confirm("Send")
        app.shows('api/steps.py, line 4: > return "one" Why a word? Keep the number.', page.locator("#output"))

        page.goto(shown)
        app.shows("are no longer those of revision")
        expect(page.locator("#comment-count")).to_have_text("0")
        page.get_by_label("Apply all").check()
        page.get_by_label("Apply all").uncheck()
        file("steps.py").locator("[data-hunk]").first.check()
        file("dot.png").get_by_label("Apply this file").check()
        page.reload()
        app.press("Apply ticked…")
        app.shows("adds 1 commit to main", app.dialog)
        app.check("apply")
        app.confirm("Apply")
        app.shows("Added 1 commit to main")
        assert api.files() == {
            "old.txt": ("file", b"kept\n"),
            "steps.py": ("file", CODE.replace(" 1\n", ' "one"\n').encode()),
        }
        assert (web.files().keys(), (web / "dot.png").read_bytes()) == (
            {"a.txt", "b.txt", "dot.png"},
            base64.b64decode(PICTURE),
        )

        # Undoing elsewhere makes more of the work unapplied than this page shows.
        page.goto(shown)
        page.get_by_label("Apply all").check()
        user.run("apply", lab, "--undo")
        app.press("Apply…")
        app.shows("no longer what was shown", app.dialog)
        page.reload()
        page.get_by_label("Apply all").check()
        app.press("Apply…")
        app.confirm("Apply")
        app.shows("Added 2 commits to main")
        assert api.subjects()[1:] == ["Rename it", "First"]
        assert (api.files().keys(), '"one"' in api.read("steps.py")) == ({".envrc", "new.txt", "steps.py"}, True)
        expect(page.locator(".file h3")).to_have_text(["later.txt", "steps.py"])
        app.press("Undo apply")
        app.shows("Took back")
        assert (api.read("steps.py"), api.subjects(), web.subjects()) == (CODE, ["First"], ["First"])


def test_a_lab_is_published_rewound_forked_and_destroyed(user, project, browse):
    project.git("clone", "--quiet", "--bare", ".", "../remote.git")
    project.git("remote", "add", "origin", "../remote.git")
    script = f"echo new > a.txt; git commit -qam {shlex.quote(MARKUP)}; echo more > {shlex.quote(NAME)}"
    lab = user.session(project, f"echo idea > a.txt; git stash -q; {script}").id
    with browse() as app:
        app.shows("Ready for review 1")
        app.page.keyboard.press("j")
        app.page.keyboard.press("Enter")
        app.shows("stash", app.page.locator(".notice", has_text="are not applied or published"))
        project.commit({"a.txt": "mine\n"})
        app.press("Apply…")
        app.shows("conflicts in a.txt", app.dialog)
        expect(app.dialog.get_by_role("button", name="Apply")).to_be_disabled()
        app.page.get_by_label("with conflict markers").check()
        app.shows(NAME, app.dialog)
        project.git("reset", "--quiet", "--hard", "HEAD~")
        app.page.get_by_label("My current branch").check()
        app.shows("adds 2 commits to main", app.dialog)
        project.git("switch", "--quiet", "--create", "release")
        app.confirm("Apply")
        app.shows("Nothing was applied", app.dialog)
        assert project.subjects() == ["First"]
        project.git("switch", "--quiet", "main")
        app.page.get_by_label("A new branch").check()
        app.shows(f"to lab-{lab}", app.dialog)
        app.fill("Branch", "")
        app.confirm("Apply")
        app.shows("The new branch has no name.", app.dialog)
        app.confirm("Back")
        expect(app.page.get_by_label("A new branch")).to_be_checked()
        app.confirm("Cancel")

        app.press("Publish…")
        app.shows(NAME, app.dialog)
        app.check("publish")
        assert len(project.git("ls-remote", "--heads", "origin").splitlines()) == 1
        app.confirm("Publish")
        app.shows("Published", app.dialog)
        assert len(project.git("ls-remote", "--heads", "origin").splitlines()) == 2

        with app.scripts_held_back():
            app.page.goto(f"{app.server.origin}/labs/{lab}", wait_until="commit")
            app.press("Fork", app.page.locator(".revisions li").first)
        app.shows(f"forked from {lab}")
        app.press("Rewind", app.page.locator(".revisions li", has_text="commit ·"))
        app.shows("Rewound to revision 1, which changed 1 file.")
        (forked,) = {one["id"] for one in user.json("list")} - {lab}
        assert [one["path"] for one in user.json("diff", forked)] == ["a.txt"]
        for answer, left in (("Keep the lab", 2), ("Destroy it all the same", 1)):
            app.press("Destroy…")
            app.confirm("Destroy")
            app.shows("unapplied", app.dialog)
            app.check("losses")
            app.confirm(answer)
            expect(app.dialog).to_have_count(0)
            assert len(user.json("list")) == left
        app.go(f"/labs/{forked}")
        app.shows("That did not work")
        app.check("error")
