"""A real tool's conversation on a lab's page, against a scripted model, in a sandbox with no route out."""

import pytest

from patchlab import Patchlab
from tests.tools.test_bundled import SERVER, tool  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tools")]


@pytest.mark.parametrize("tool", ["claude"], indirect=True)
def test_a_conversation_can_be_scrolled_back_and_goes_on_after_a_stop(user, project, tool, browse):  # noqa: F811
    task = "\n".join(["question-1", *(f"line {number}" for number in range(8))])
    client = Patchlab(environment=user.environment)
    job = client.create(project, tool="claude", network="none", context=SERVER, prompt=task, conversation=True)
    lab = job.result().id
    with browse() as app:
        app.go(f"/labs/{lab}")
        for number in range(2, 8):
            user.run("wait", lab, "--timeout=2m")
            if number == 7:
                assert len(app.page.locator("#output").inner_text().splitlines()) > 45
                app.shows("question-1", app.page.locator("#output"))
                app.check("claude")
                app.press("Stop")
                app.shows("Stopped.")
            app.fill("Message", f"question-{number}")
            with app.page.expect_navigation():
                app.press("Send")
        user.run("wait", lab, "--timeout=2m")
    assert user.lab(lab)["activity"] == "idle"
    assert user.shell(lab, "cat edit-7.txt").startswith("questions 1,2,3,4,5,6,7;")
    assert [one for one in user.json("stop", lab)["leftovers"] if one["only_copy"]] == []
