"""The web app's largest pages, from asking for one until Chromium has painted it with its script running."""

from functools import partial

from scripts.benchmarks.projects import EDIT
from scripts.benchmarks.setting import Setting
from scripts.benchmarks.timing import Timings
from tests.support.web import App, open_app

_PAINTED = "() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"


def web(setting: Setting) -> None:
    def code(lines: int) -> str:
        return "".join(f"value_{number} = compute({number}, 'old')\n" for number in range(lines))

    with setting.user() as user:
        timings, change = Timings(), "git ls-files | xargs sed -i s/old/new/"
        many = user.repository("many", {f"package_{n // 50}/module_{n}.py": code(20) for n in range(2000)})
        long = user.repository("long", {"long.py": code(50_000)})
        labs = {"2,000 files": user.session(many, change).id, "50,000 lines": user.session(long, change).id}
        # A fork has a lab's whole record, and is made without a sandbox.
        first = user.session(user.repository(), EDIT).id
        user.forking = True
        for _ in range(197):
            user.run("fork", first)
        user.wait_for_cache()
        print("\nThe web app's first screens, on a new server and browser for each run; seconds")
        for _ in range(setting.runs):
            with open_app(user) as app:
                timings.time("200 labs", partial(_show, app, "/", ".labs a"))
                assert app.page.locator(".labs a").count() == 200
                for name, lab in labs.items():
                    for view in ("unified", "split"):
                        timings.time(f"{name}, {view}", partial(_show, app, f"/labs/{lab}/review?view={view}", ".code"))
        timings.report()


def _show(app: App, path: str, content: str) -> None:
    app.go(path)
    app.page.evaluate(_PAINTED)
    assert app.page.evaluate("(one) => document.querySelector(one).getBoundingClientRect().top < innerHeight", content)
