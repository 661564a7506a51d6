"""What a commit says of a session."""

import pytest

from patchlab.labs.lab import Lab
from patchlab.labs.messages import message_for
from patchlab.records.lab import LabRecord, Limits, Options, Session
from tests.support.user import here


def message(*sessions):
    """Each session is its prompt, followed by the subjects of the tool's commits."""
    made = [
        Session(number=1, tool="shell", limits=Limits(), prompt=prompt, subjects=dict(enumerate(subjects)))
        for prompt, *subjects in sessions
    ]
    return message_for(
        Lab(here(), "3f2a3f2a", LabRecord(id="3f2a3f2a", name=None, branch="", options=Options(), sessions=made)), made
    )


@pytest.mark.pure
@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Retry uploads\n\nThe password is swordfish.", "Retry uploads"),
        ("\r\n  Retry uploads\r\nMore", "Retry uploads"),
        ("Migrate postgres://admin:swordfish@db", "Migrate postgres://[redacted]@db"),
        ("x" * 45 + " postgres://admin:swordfish@db/more/text", "x" * 45 + " postgres://[redacted]@d..."),
        ("Log in as admin, password swordfish, and fix it", "Log in as admin, password..."),
        ("Run it with DB_PASSWORD=swordfish", "Run it with DB_PASSWORD=[redacted]"),
        ("The API key is abc123def, so call it", "The API key is [redacted], so call it"),
        ("Fix the password reset flow", "Fix the password reset flow"),
        ("Add token refresh", "Add token refresh"),
        ("Pin numpy to 1.26", "Pin numpy to 1.26"),
        ("Move the token to config, with token=None", "Move the token to config, with token=None"),
        ("Add a password field to login", "Add a password field to login"),
        ("Colour \x1b[31mit", "Colour  [31mit"),
        (None, "Work from shell in lab 3f2a3f2a"),
    ],
)
def test_a_prompt_stands_in_short_and_redacted(prompt, expected):
    assert message([prompt]) == expected


@pytest.mark.pure
@pytest.mark.parametrize(
    ("prompt", "subject", "expected"),
    [
        ("Use postgres://admin:swordfish@db", "Fix", "Fix"),
        ("Use postgres://admin:swordfish@db", "Log in with swordfish", "Log in with [redacted]"),
        ("Fix it.\nThe password for staging is swordfish.", "Try swordfish", "Try [redacted]"),
        ("Fix it.\nSet the admin password to swordfish", "Try swordfish", "Try [redacted]"),
        ("Fix it", f"Use ghp_{'a1' * 18}", "Use [redacted]"),
        ("See that the password is hashed", "Ensure the password is hashed", "Ensure the password is hashed"),
        ("Fix it", "token: refresh it early", "token: refresh it early"),
    ],
)
def test_the_tools_message_is_used_without_what_it_echoes(prompt, subject, expected):
    assert message([prompt, subject]) == expected


@pytest.mark.pure
def test_one_commit_for_several_sessions_lists_them():
    assert message(["Secret plan", "One", "Two"], ["Tidy\nup"]) == "One\n\n* One\n* Two\n* Tidy"


@pytest.mark.session
def test_neither_the_prompt_nor_a_secret_of_the_sandbox_reaches_history(user, project):
    project.write({".env": "SERVICE_TOKEN=opensesame\n"})
    script = """: postgres://admin:swordfish@db
        . ./.env; echo x >> a.txt; git commit -qm "Fix $DB_PASSWORD and $SERVICE_TOKEN" a.txt"""
    lab = user.session(project, script, "--include-secrets", "-e", "DB_PASSWORD=letmein-now").id
    user.run("apply", lab)
    assert project.git("log", "-1", "--format=%B") == "Fix [redacted] and [redacted]\n"
    assert project.subjects(f"patchlab/{lab}")[0] == "Fix [redacted] and [redacted]"
    assert "swordfish" not in project.git("log", "--all")
