"""Verifications and their reports, and the reports of benchmarks."""

from markupsafe import Markup
from starlette.responses import FileResponse, Response

from patchlab.api import views
from patchlab.api.lab import Lab
from patchlab.api.page_parts import as_html, report_style
from patchlab.errors import UsageError
from patchlab.web.calls import Call, no_such_page
from patchlab.web.operations import Done, Operation

_MOST_LISTED = 300
# A benchmark's pages carry their own style, and no script.
_STANDALONE = "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; frame-ancestors 'none'"


def index(call: Call) -> Response:
    reports = call.client.evidence()
    return call.page("evidence.html", reports=reports[:_MOST_LISTED], more=len(reports[_MOST_LISTED:]))


def report(call: Call) -> Response:
    found = call.client.report(call.request.path_params["report"])
    has_lab = found.lab in call.client.lab_names()
    return call.page("report.html", report=found, body=Markup(as_html(found)), has_lab=has_lab)


def style(_call: Call) -> Response:
    return Response(f".report {{\n{report_style()}}}\n", media_type="text/css")


def sample(call: Call) -> Response:
    def work(operation: Operation) -> Done:
        earlier = next((one for one in operation.client.evidence() if one.sample), None)
        return Done("", f"/evidence/{(earlier or operation.client.sample_report()).id}")

    return call.start("Writing the sample", work)


def verify_form(call: Call) -> Response:
    return call.part("dialogs/verify.html", lab=call.lab.inspect(fetch=False), tools=call.client.setup.access())


def verify(call: Call) -> Response:
    def work(operation: Operation, lab: Lab) -> Done:
        job = lab.verify(test=call.lines("test"), scope=call.lines("scope"), verifier=call.word("verifier"))
        return _verified(operation.finish(job))

    return call.start_in_lab("Verifying", work)


def replay(call: Call) -> Response:
    earlier = call.client.report(call.request.path_params["report"])
    accept = [earlier.changed_tests[number].id for number in call.numbers("accept", len(earlier.changed_tests))]
    if call.word("accepting") and not accept:
        raise UsageError("No test is ticked.", "Tick those that are changed on purpose.")

    def work(operation: Operation) -> Done:
        return _verified(operation.finish(operation.client.replay(earlier.id, accept=accept)))

    return call.start("Verifying again", work)


def open_benchmark(call: Call) -> Response:
    """The pages are written afresh, since those in a folder of tasks may be anybody's."""

    def work(operation: Operation) -> Done:
        operation.client.bench.report(call.word("folder") or ".", out=call.site.scratch / operation.id)
        return Done("", f"/benchmarks/{operation.id}/report.html")

    return call.start("Writing the benchmark's report", work)


def benchmark_page(call: Call) -> Response:
    scratch = call.site.scratch.resolve()
    path = (scratch / call.request.path_params["page"].replace("\0", "")).resolve()
    if not (path.is_relative_to(scratch) and path.suffix == ".html" and path.is_file()):
        return no_such_page(call)
    return FileResponse(path, headers={"Content-Security-Policy": _STANDALONE})


def _verified(result: views.Verification) -> Done:
    return Done("", f"/evidence/{result.id}")


ROUTES = [
    ("GET", "/evidence", index),
    ("GET", "/evidence/style.css", style),
    ("POST", "/evidence/sample", sample),
    ("GET", "/evidence/{report}", report),
    ("POST", "/evidence/{report}/replay", replay),
    ("GET", "/labs/{lab}/verify", verify_form),
    ("POST", "/labs/{lab}/verify", verify),
    ("POST", "/benchmarks", open_benchmark),
    ("GET", "/benchmarks/{page:path}", benchmark_page),
]
