"""Git commands that reach a remote, with the user's own credentials."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from patchlab.cancellation import Cancelled
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.workspace.git import Git, GitError
from patchlab.workspace.git_urls import GitUrl
from patchlab.workspace.host import Host

FETCH = ("fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-maintenance")

_PULL_REQUEST_REFS = ("refs/pull/{}/head", "refs/merge-requests/{}/head")
_NO_QUESTIONS = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never"}
_HELPER = """!f() { test "$1" != get || printf 'username=%s\\npassword=%s\\n' "$URL_USER" "$URL_PASSWORD"; }; f"""


def with_login(git: Git, url: GitUrl) -> Git:
    """The URL's login goes to its host alone. The user's own helpers are left out, since they would store it."""
    if not url.login:
        return git
    server = "/".join(url.address.split("/")[:3])
    helpers = ("credential.helper=", f"credential.{server}.helper={_HELPER}")
    return git.using(*helpers, URL_USER=url.login[0], URL_PASSWORD=url.login[1])


def run_remote(context: Context, git: Git, *arguments: str) -> str:
    """It can be cancelled. Git and ssh may ask for a password only if the caller has given a terminal."""
    asking = bool(context.streams and context.streams.terminal)
    git = git if asking else git.using(**_NO_QUESTIONS)
    # Files, since a credential cache or a shared ssh connection would hold a pipe open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = _start(git, arguments, output, errors, apart=not asking)

        def end() -> None:
            with suppress(ProcessLookupError):
                process.terminate() if asking else os.killpg(process.pid, signal.SIGTERM)

        try:
            with context.cancellation.on_cancel(end):
                process.wait()
        except BaseException:
            end()
            process.wait()
            raise
        context.cancellation.check()
        if process.returncode == -signal.SIGINT:
            raise Cancelled
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise GitError(arguments[0], git.folder, re.sub(rb"(?<=://)[^\s/]*@", b"", errors.read()))
        return os.fsdecode(output.read())


def run_to_end(git: Git, *arguments: str) -> None:
    """For a command that writes files, which a signal to Patchlab must not leave half done. It may fail."""
    _start(git.using(**_NO_QUESTIONS), arguments, subprocess.DEVNULL, subprocess.DEVNULL, apart=True).wait()


def fetch_pull_request(host: Host, number: int) -> tuple[str, str]:
    """Its remote and its commit. Only objects are written: the pin of the lab that starts from it keeps them."""
    remote, refs = _project_remote(host), [ref.format(number) for ref in _PULL_REQUEST_REFS]
    if not (commit := fetch_first(host, refs, f"Pull request {number}")):
        raise PatchlabError(
            "unknown_pull_request",
            f"The remote '{remote}' of {host.root} has no pull request {number}: it has no {' or '.join(refs)}.",
            "Check the number. For another forge, fetch the branch yourself.",
        )
    return remote, commit


def fetch_first(host: Host, refs: Sequence[str], what: str = "The base") -> str | None:
    """The commit of the first of these refs that the project's remote has. No ref of the host's moves."""
    remote = _project_remote(host)
    try:
        rows = run_remote(host.context, host.git, "ls-remote", "--", remote, *refs).splitlines()
        commits = {ref: commit for commit, _, ref in (row.partition("\t") for row in rows)}
        if not (ref := next((one for one in refs if one in commits), None)):
            return None
        only = ("--no-tags", "--no-prune", "--refmap=", "--no-write-commit-graph")
        run_remote(host.context, host.git, *FETCH, *only, "--", remote, ref)
    except GitError as error:
        if error.code != "git":
            raise
        message = f"{what} could not be fetched from '{remote}': {error.reason}"
        raise PatchlabError("fetch_failed", message, f"Check that `git fetch {remote}` works.") from error
    if not (commit := host.resolve(f"{commits[ref]}^{{commit}}")):
        raise PatchlabError("fetch_failed", f"{what} changed while it was fetched.", "Try again.")
    return commit


def _start(
    git: Git, arguments: Sequence[str], output: int | IO[bytes], errors: int | IO[bytes], *, apart: bool
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            ["git", *(word for setting in git.settings for word in ("-c", setting)), *arguments],
            cwd=git.folder,
            env=git.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=apart,
        )
    except FileNotFoundError as error:
        if error.filename != "git":
            raise
        raise PatchlabError("no_git", "git is not installed.", "Install git 2.38 or later.") from error


def _project_remote(host: Host) -> str:
    """In a fork, pull requests are at `upstream`."""
    remotes = host.git.text("remote").splitlines()
    if found := [name for name in ("upstream", "origin") if name in remotes] or (remotes if len(remotes) == 1 else []):
        return found[0]
    raise PatchlabError(
        "no_remote",
        f"{host.root} has no remote named upstream or origin to fetch a pull request from.",
        "Add one with `git remote add origin URL`.",
    )
