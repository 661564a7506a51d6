import json
from pathlib import Path
from xml.etree import ElementTree

from msgspec import structs

from patchlab.evidence import report_store
from patchlab.evidence.report import ChangedTest, Command, Diagnosis
from patchlab.evidence.sample import sample_report
from tests.support.browser import MARKUP, open_page
from tests.support.user import here

UNPRINTABLE = "\x00\x1b]0;title\x07\udcff"


def marked_up_report():
    with report_store.new_report_folder(here()) as evidence_id:
        report = sample_report(evidence_id)
        report.title = report.task = report.reason = MARKUP
        report.tests[2] = structs.replace(report.tests[2], id=MARKUP + UNPRINTABLE + "x" * 300, message=MARKUP)
        report.runs[0] = structs.replace(report.runs[0], output=f"\x1b[31m{MARKUP}")
        report.commands, report.diagnoses = [Command(MARKUP)], [Diagnosis("timeout", MARKUP, MARKUP)]
        report.diff += f"+{MARKUP}\n"
        report.changed_tests = [
            ChangedTest("changed", 0, "rewritten", old=f"```\n{MARKUP}", new=UNPRINTABLE + "y" * 99)
        ]
        report_store.save(here(), report)
    return report_store.folder_of(here(), evidence_id)


def test_in_a_browser_markup_stays_text_and_nothing_is_fetched():
    folder = marked_up_report()
    with open_page(folder.parent / "index.html") as (page, asked):
        page.get_by_role("link", name="SAMPLE").click()
        assert page.locator("h1").inner_text() == "Verified"
        assert page.locator("#tests code", has_text=MARKUP).is_visible()
        page.locator("#timeline summary").first.click()
        assert page.locator("#timeline pre").first.inner_text() == f"$ {MARKUP}\n{MARKUP}"
        assert page.locator("#changed .removed").last.inner_text() == MARKUP
        assert page.locator("#patch .added").last.inner_text() == f"+{MARKUP}"
        assert (page.locator("script, img").count(), page.title()) == (0, f"Sample: verified: {MARKUP}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert asked == [(folder.parent / "index.html").as_uri(), (folder / "report.html").as_uri()]


def test_markup_stays_text_in_junit_and_markdown():
    folder = marked_up_report()
    suite = ElementTree.parse(folder / "junit.xml").getroot()
    assert (suite.get("tests"), suite[3].get("name").startswith(MARKUP + r"\x00")) == (str(len(suite)), True)
    above, fenced, below = (folder / "report.md").read_text().split("\n````")
    assert "script" in fenced
    lines = [line for line in (above + below).splitlines() if "script" in line]
    assert [line for line in lines if not line.startswith("|") and "\\<script" not in line] == []
    assert {line.replace("\\|", "").count("|") for line in lines} == {0, 3, 5}


def test_the_sample_needs_no_podman_and_says_everywhere_that_it_is_one(user):
    done = user.run("verify", "--sample", "--out=copy", environment={"PATH": ""})
    assert done.out.startswith("SAMPLE") and "SAMPLE" in user.run("evidence").out
    assert [path.name for path in Path("copy").iterdir() if "SAMPLE" not in path.read_text()] == ["report.json"]
    assert json.loads(Path("copy/report.json").read_text())["sample"] is True
