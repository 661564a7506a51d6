"""The jobs behind `verify`."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from patchlab.api import views
from patchlab.api.jobs import Job
from patchlab.api.keywords import Keywords
from patchlab.api.requests import parse_ref, sources_of_new_lab, starting_point, verify_options, verify_request
from patchlab.context import Context
from patchlab.errors import PatchlabError, UsageError
from patchlab.evidence import report_store
from patchlab.evidence.report import Report
from patchlab.evidence.sample import sample_report
from patchlab.labs.lab import Lab
from patchlab.planning.request import SessionRequest
from patchlab.verify.options import VerifyOptions
from patchlab.verify.verification import replay, verify_branch, verify_lab, verify_patch_file


def lab_job(context: Context, given: Keywords, lab_id: str) -> Job[views.Verification]:
    options, request = verify_options(given), verify_request(given)
    return _job(context, given, lambda context: verify_lab(Lab(context, lab_id), options, request))


def patch_file_job(context: Context, given: Keywords, source: Path, patch: Path) -> Job[views.Verification]:
    given.refuse_together(["patch"], ["base", "pr", "from_"])
    options, request = verify_options(given), verify_request(given)
    if not patch.exists() or patch.is_dir():
        raise PatchlabError("missing_file", f"{patch} is not a file.", "Give --patch a file that `git apply` takes.")
    request = replace(request, sources=[(source, None)], options={"tool": "shell", **request.options})
    return _job(context, given, lambda context: verify_patch_file(context, patch, options, request))


def branch_job(context: Context, given: Keywords) -> Job[views.Verification]:
    options, request = verify_options(given), verify_request(given)
    point, base = starting_point(context, given), given.one("base", parse_ref)
    if not (base or point.pull_request):
        raise UsageError("Say what to verify.", "Pass --base REF for a branch, --pr N, or --patch FILE.")
    sources = [(folder, None) for folder in sources_of_new_lab(context, given)]
    request = replace(request, sources=sources, options={"tool": "shell", **request.options})
    return _job(context, given, lambda context: verify_branch(context, point, base, options, request))


def replay_job(context: Context, given: Keywords, reference: str) -> Job[views.Verification]:
    accept, request = verify_options(given).accept, verify_request(given)
    return _job(context, given, lambda context: replay(context, reference, accept, request))


def sample_job(context: Context, given: Keywords) -> Job[views.Verification]:
    def write(context: Context) -> Report:
        with report_store.new_report_folder(context) as evidence_id:
            report_store.save(context, report := sample_report(evidence_id))
        return report

    return _job(context, given, write)


def verify_session(lab: Lab, tests: tuple[str, ...]) -> views.Verification:
    return _view(lab.context, verify_lab(lab, VerifyOptions(tests=tests), SessionRequest()))


def _job(context: Context, given: Keywords, verify: Callable[[Context], Report]) -> Job[views.Verification]:
    if (out := given.one("out", context.path)) and out.is_file():
        raise UsageError(
            f"{given['out']} is a file, and --out takes a folder.", "Name a folder for the report's files."
        )

    def run(context: Context) -> views.Verification:
        from patchlab.evidence.pages import PAGES

        if out:
            out.mkdir(parents=True, exist_ok=True)
        verification = _view(context, verify(context))
        if out:
            for name in ("report.json", *PAGES):
                shutil.copyfile(Path(verification.folder, name), out / name)
            context.info("report_copied", f"Copied to {given['out']}: report.json, {', '.join(PAGES)}")
        return verification

    return Job(context, run)


def _view(context: Context, report: Report) -> views.Verification:
    folder, runs = report_store.folder_of(context, report.id), [structs.replace(one, output="") for one in report.runs]
    page = str(folder / "report.html")
    return views.extended(
        views.Verification, report, runs=runs, diff="", verifier_diff="", report=page, folder=str(folder)
    )
