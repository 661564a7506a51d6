"""Which files count as secrets. These take snapshots of real repositories, and need no sandbox."""

import subprocess
import sys

import pytest

from patchlab.records.lab import Mount, Options
from patchlab.workspace.host import find_host
from patchlab.workspace.snapshot import take_snapshot
from patchlab.workspace.store import Store
from tests.support.credentials import github_token, hexadecimal, noise, planted, private_key, service_account
from tests.support.user import here

pytestmark = pytest.mark.pure

HARMLESS = {
    ".npmrc": "engine-strict=true\nalways-auth=true\n",
    "web/.npmrc": "//packages.corp.test/:_authToken=${NPM_TOKEN}\n",
    ".env.example": "DB_PASSWORD=changeme\nAPI_KEY=\nSECRET_KEY=your-key-here\n",
    "example.env": "TOKEN=abc123\n",
    "login.py": 'password = "test"\ntoken = fetch_token2(user)\nTOKEN_URL = "https://a.test/oauth2/v1"\n',
    "settings.py": f'SECRET_KEY = "django-insecure-{noise(1, 40)}"\nPASSWORD = os.environ["DB_PASSWORD"]\n',
    "keys.py": 'HEADER = "-----BEGIN RSA PRIVATE" " KEY-----"\nAPI_KEY = "OPENAI_API_KEY"\n',
    "secrets.py": "def rotate(secret: str) -> None: ...\n",
    "tests/test_login.py": f'password = "Tr0ub4dor&3"\ntoken = "{hexadecimal(2, 32)}"\nurl = "https://a:pw9x7q@h.test"\n',
    "tests/test_tls.py": f'KEY = """{private_key(noise(3, 64))}"""\n',
    "tests/fixtures/credentials.json": '{"user": "a", "password": "hunter2"}',
    "docs/aws.md": f'aws_secret_access_key = "{noise(4, 30)}EXAMPLEKEY"\nexport GITHUB_TOKEN=ghp_{"x" * 36}\n',
    "compose.yml": "POSTGRES_PASSWORD: postgres\nDATABASE_URL: postgres://app:password@db/app\nTOKEN: ${TOKEN}\n",
    "workflow.yml": f"uses: a/b@{hexadecimal(5, 40)}\ntoken: ${{{{ secrets.TOKEN }}}}\nkey: pip-{hexadecimal(6, 20)}\n",
    "package.json": '{"dependencies": {"jsonwebtoken": "^9.0.2", "registry-auth-token": "5.0.0-beta3"}}',
    "package-lock.json": f'{{"js-token": {{"integrity": "sha512-{noise(7, 86)}=="}}}}',
    "Podfile.lock": f"  JSONWebToken: {hexadecimal(8, 40)}\n",
    "de.json": '{"password": "Passwort vergessen?", "token": "Schlüssel"}',
    "server.pem": f"-----BEGIN CERTIFICATE-----\n{noise(9, 64)}\n-----END CERTIFICATE-----\n",
    "id_rsa.pub": f"ssh-rsa {noise(10, 372)} me@here\n",
    "public.key": private_key(noise(11, 64), "PUBLIC"),
    "locales/en/auth.json": '{"password": "Password"}',
    "locales/de/credentials.json": '{"password": "Passwort"}',
    ".env.dist": "DB_PASSWORD=\n",
    ".env.d.ts": "declare const DB_PASSWORD: string\n",
    "empty": "",
}


@pytest.fixture
def snapshot(user, project):
    store, host = Store(here(), user.folder / "store"), find_host(here(), project.path)
    store.create()
    store.borrow_from(host)

    def take(**options):
        taken = take_snapshot(store, host, [Mount("", "")], Options(**options))
        return taken, set(store.paths(taken.raw)) - {"a.txt", "b.txt"}

    return take


def test_what_only_looks_like_a_secret_goes_in(project, snapshot):
    project.write(HARMLESS)
    assert snapshot()[0].secrets == set()
    project.commit()
    assert snapshot()[1] == set(HARMLESS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_endings_change_nothing(project, snapshot, encoding):
    files = {path: text for path, (text, _) in planted().items()} | HARMLESS
    project.write({path: text.replace("\n", "\r\n").encode(encoding) for path, text in files.items()})
    assert snapshot()[1] == set(HARMLESS)


def test_committed_credentials_are_withheld_but_not_what_tests_need(project, snapshot):
    secrets = {
        "firebase-adminsdk-x1.json": service_account(noise(1, 64)),
        f"shop-{hexadecimal(2, 12)}.json": service_account(noise(3, 64)),
        "deploy/token.txt": github_token(),
        ".npmrc": "//packages.corp.test/:_authToken=hush\n",
        "config/master.key": hexadecimal(4, 32),
        "infra/prod.tfvars": f'db_password = "{noise(5, 24)}"\n',
    }
    needed = {
        "tests/data/credentials.json": f'{{"token": "{github_token()}"}}',
        "test/dummy/config/master.key": hexadecimal(6, 32),
        "config/credentials/test.key": hexadecimal(7, 32),
        "config/secrets.yml": f"test:\n  secret_key_base: {hexadecimal(8, 128)}\n",
        "android/app/debug.keystore": "\0\1",
        "docker/dev.env": f"SECRET_KEY={noise(9, 32)}\n",
        "infra/staging.tfvars": 'region = "north"\n',
        ".envrc": "use flake\n",
        "firebase.json": '{"apiKey": "AI' + f'za{noise(10, 35)}"}}',
    }
    project.commit(secrets | needed)
    taken, files = snapshot()
    assert (taken.secrets, files) == (set(secrets), set(needed))


def test_only_a_secret_that_the_commit_lacks_counts_against_a_change(project, snapshot):
    fake = f'login("{github_token()}")\n'
    project.commit(
        dict.fromkeys(["edited.py", "gained.py", "old/moved.py"], fake) | {"hidden.ini": "", "quiet.ini": ""}
    )
    project.git("mv", "old", "new")
    project.git("update-index", "--skip-worktree", "hidden.ini")
    project.git("update-index", "--assume-unchanged", "quiet.ini")
    gained = f'login("{github_token(1)}")\n'
    project.write({"edited.py": fake + "more()\n", "gained.py": fake + gained, "staged.py": gained})
    project.write({"hidden.ini": "password = tulip\n", "quiet.ini": "token = tulip\n"})
    project.git("add", "staged.py")
    taken, _ = snapshot()
    assert (taken.as_committed, taken.secrets) == ({"gained.py", "hidden.ini", "quiet.ini"}, {"staged.py"})


def test_a_secret_is_found_anywhere_in_a_large_file(project, snapshot):
    rows = ("1,2,3,4\n" * 2**18)[:-10]  # The token lies across the end of the second mebibyte.
    project.write({"clean.csv": rows, "dump.csv": f"{rows} {github_token()}\n{rows}"})
    assert snapshot()[1] == {"clean.csv"}


def test_links_are_not_followed_but_the_file_behind_a_secrets_name_is_withheld(user, project, snapshot):
    user.write("outside", github_token())
    project.write({"stages/live": "DB=tulip\n", ".env.example": "DB=\n"})
    links = {
        ".env": "stages/live",
        ".env.test": ".env.example",
        "kubeconfig": user.home / "outside",
        "loop.env": "loop.env",
    }
    for name, target in links.items():
        (project / name).symlink_to(target)
    assert snapshot()[1] == {".env.example", "kubeconfig", "loop.env"}


def test_the_scanner_is_loaded_only_for_new_content_that_could_be_a_key(user, project):
    program = """
import sys
from patchlab.context import Context
from patchlab.planning.project_files import read_project_files
from patchlab.planning.survey import survey
from patchlab.records.lab import Mount
from patchlab.workspace.host import open_host
from patchlab.workspace.sources import Source
context = Context.of_process()
survey(Source(open_host(context, sys.argv[1]), Mount("", "")), read_project_files(context, []))
print("kingfisher_sdk" in sys.modules)
"""

    def loads():
        command = [sys.executable, "-c", program, project]
        return subprocess.run(command, env=user.environment, check=True, stdout=subprocess.PIPE).stdout == b"True\n"

    project.commit({"committed.py": github_token()})
    project.write({"new.py": "def a_function_with_a_long_name(): ...\n"})
    assert not loads()
    project.write({"notes": github_token(1)})
    assert (loads(), loads()) == (True, False)
    (user.state / "cache" / "index-of-scans").write_text("[1")
    assert loads()


@pytest.mark.parametrize("adding", [["add"], ["add", "-N"]])
def test_a_file_that_was_never_committed_is_judged_by_name_even_once_added(project, snapshot, adding):
    project.commit({"staging.tfvars": "size = 1\n"})
    names = {"prod.tfvars", ".envrc", "prod.env", "credentials.json", "passwords.txt", "cookies.txt"}
    project.write(dict.fromkeys([*names, "staging.tfvars"], "tulip\n"))
    project.git(*adding, ".")
    taken, files = snapshot()
    assert (taken.secrets, files, taken.findings) == (names, {"staging.tfvars"}, {})


def test_each_finding_has_its_line_and_kind(project, snapshot):
    old, key = f'password = "{noise(1, 16)}"\n', private_key("MIIE" + noise(2, 60), "RSA PRIVATE")
    project.commit({"app.py": old})
    project.write({"app.py": f"{old}\nauth = ('me', '{noise(3, 16)}')\n", "docs/server.txt": f"The key:\n{key}"})
    project.write({"a.pem": f"\n\n{key}", "large.csv": "1,2,3,4\n" * 200_000 + github_token()})
    for _ in ("scanned", "remembered"):
        assert snapshot()[0].findings == {
            "app.py": "line 3: a password in a command or a login",
            "docs/server.txt": "line 2: a private key",
            "a.pem": "line 3: a private key",
            "large.csv": "line 200001: a provider's key or token",
        }
