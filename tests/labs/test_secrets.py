"""Secrets stay out of sandboxes and off branches, unless the user lets one in, and then it stays off branches."""

import re

import pytest

from tests.support.credentials import github_token, noise, planted, private_key, service_account
from tests.support.user import Repository

EVERYTHING = "git cat-file --batch-all-objects --batch; find ~ -type f -exec cat {} +"


def objects(repository):
    return repository.git("cat-file", "--batch-all-objects", "--batch")


def on_branch(repository, lab):
    return set(repository.git("ls-tree", "-r", "--name-only", f"patchlab/{lab}").split("\n"))


def saved(done):
    return {one["path"] for one in done.report["leftovers"] if one["saved"]}


def test_no_planted_credential_is_in_the_sandbox_or_among_the_hosts_objects(user, project):
    files, key, removed = planted(), noise("firebase", 64), github_token("removed")
    assert len(files) >= 30
    project.git("config", "core.autocrlf", "input")  # Converting a file would write an object.
    project.commit({"firebase-adminsdk-x1.json": service_account(key), "app.py": f'login("{removed}")\n'})
    project.write({path: text.replace("\n", "\r\n") for path, (text, _) in files.items()})
    project.write({"app.py": "login(token)\n", "web/.npmrc": "//packages.corp.test/:_authToken=${NPM_TOKEN}\n"})
    done = user.run("create", project, "--tool=shell", "--network=none", "--no-interactive", "--name=lab")
    assert all(path in done.err for path in (*files, "firebase-adminsdk-x1.json", "--allow-secret"))

    assert set(user.sandbox_files("lab")) == {"a.txt", "b.txt", "app.py", "web/.npmrc"}
    inside = user.shell("lab", f"echo new > new.txt; {EVERYTHING}")
    user.run("apply", "lab")
    outside = objects(project)
    assert "NPM_TOKEN" in inside and "new.txt" in outside
    assert [path for path, (_, secret) in files.items() if secret in inside or secret in outside] == []
    assert key not in inside and removed not in inside
    assert all((project / path).exists() for path in files)


@pytest.mark.parametrize("kind", ["plain", "crlf", "skip-worktree"])
def test_the_committed_version_stands_in_and_edits_to_it_are_merged_into_the_real_file(user, project, kind):
    ending, password = "\r\n" if kind == "crlf" else "\n", noise("password", 14)
    text = ending.join(["password = {}", "a = 1", "b = 2", "c = 3", "retries = {}", ""])
    project.git("config", "core.autocrlf", str(kind == "crlf"))
    project.commit({"app.ini": text.format("", 1)})
    if kind == "skip-worktree":
        project.git("update-index", "--skip-worktree", "app.ini")
    project.write({"app.ini": text.format(password, 1)})
    done = user.session(project, f"{EVERYTHING}; sed -i 's/retries = 1/retries = 5/' app.ini")
    assert "the committed versions go in (--allow-secret PATH lets yours in): app.ini" in done.err
    assert "app.ini, line 1: a value that is labelled as a password or key" in done.err
    assert text.format("", 1) in done.err and password not in done.err
    assert "retries = 5" in project.git("show", f"patchlab/{done.id}:app.ini")
    user.run("apply", done.id)
    assert (project / "app.ini").read_bytes().decode() == text.format(password, 5)
    user.run("destroy", done.id)
    assert password not in objects(project)


def test_the_tools_credential_files_are_saved_and_its_made_up_keys_return(user, project):
    written = {
        ".npmrc": "//packages.corp.test/:_authToken=hush",
        "server.pem": private_key(noise(1, 64)),
        "config/master.key": "hush",
    }
    returning = {
        "web/.npmrc": "engine-strict=true",
        "dev.tfvars": "size = 1",
        "client.py": f'login("{github_token()}")',
        "tests/server.pem": private_key(noise(2, 64)),
    }
    script = "".join(f"echo '{text}' > {path}; " for path, text in (written | returning).items())
    done = user.session(project, f"mkdir web config tests; {script}")
    assert (saved(done), on_branch(project, done.id)) == (set(written), {"a.txt", "b.txt", *returning})
    user.run("apply", done.id, "--no-commit")
    assert "lets one in): client.py, dev.tfvars, tests/server.pem\n" in user.resume(done.id, "true").err
    assert all((project / path).exists() for path in returning)


def test_a_secret_that_was_let_in_does_not_return_in_another_file(user, project):
    password, key = noise(1, 12), noise(2, 64)
    project.commit({"compose.yml": "password: shop-local-db\n"})
    settings = f"HOST=localhost\nDB_PASSWORD={password}\nCACHE_PASSWORD=shop-local-db\n"
    project.write({".env": settings, "deploy": private_key(key), "release.jks": b"\0\1\2"})
    script = """
        cp .env copy.txt; mv release.jks renamed; sed -n 2p deploy >> a.txt
        . ./.env; echo "connect('$DB_PASSWORD')" > db.py; echo "$HOST $CACHE_PASSWORD" > fine.py
    """
    done = user.session(project, script, "--include-secrets")
    assert saved(done) == {"copy.txt", "renamed", "a.txt", "db.py"}
    recall = f"echo {password[:6]}''{password[6:]} > recalled.txt"
    later = user.resume(done.id, f"{EVERYTHING}; {recall}", "--withhold-secrets")
    assert "recalled.txt" in saved(later) and password not in later.err
    assert on_branch(project, done.id) == {"a.txt", "b.txt", "compose.yml", "fine.py"}
    assert password not in objects(project) and key not in objects(project)


def test_one_secret_is_let_in_for_later_sessions_and_verify_until_it_is_withheld(user, project):
    project.commit({".gitignore": "ignored.env\n", "app.ini": "password =\n"})
    secrets = {".env": "hush1\n", "ignored.env": "hush2\n", "app.ini": "password = hush3x9q\n", "other.env": "hush4\n"}
    project.write(secrets)
    flags = ["--allow-secret=.env", "--allow-secret", project / "ignored.env", "--allow-secret=project/app.ini"]
    read = "echo found $(cat .env *.env app.ini | grep -o 'hush[0-9]' | sort)."
    done = user.session(project, f"{read}; touch fixed", *flags)
    assert "found hush1 hush2 hush3." in done.err
    assert "lets one in): other.env\n" in done.err and "will not return: .env, app.ini, ignored.env\n" in done.err
    assert "found hush1 hush2 hush3." in user.resume(done.id, read).err
    check = "test -f .env && test -f ignored.env && test ! -f other.env && test -f fixed"
    assert user.verify(done.id, "--test", check)["verdict"] == "verified"
    assert "found ." in user.resume(done.id, read, "--withhold-secrets").err
    assert not re.search("hush[0-9]", objects(project))
    assert user.error("create", project, "--tool=shell", "--allow-secret=nothing")["code"] == "missing_file"


def test_a_remembered_secret_goes_into_later_labs_of_its_own_project_only(user):
    one, two = (user.repository(name, {"api/a": "a"}) for name in ("one", "two"))
    one.write({"api/.env": "hush1\n"}), two.write({"api/.env": "hush2\n", ".env": "hush3\n"})
    read = "echo found $(grep -rh 'hush[0-9]' .)."
    both = ["--source", two, "--mount=one", "--mount=two"]
    assert "found hush1." in user.session(one / "api", read, *both, "--allow-secret=one/api/.env", "--remember").err
    assert "found hush1." in user.session(one, read, *both).err
    assert "found ." in user.session(one, read, "--withhold-secrets").err


def test_a_cached_checkout_holds_no_secret_even_after_one_was_let_in(user, project):
    password, token = noise(1, 14), github_token()
    project.commit({"app.ini": "password =\n"})
    project.write({"app.ini": f"password = {password}\n", "notes": token})
    user.warm(project)
    assert token in user.session(project, "cat notes", "--allow-secret=notes", "--allow-secret=app.ini").err
    user.wait_for_cache()
    done = user.session(project, EVERYTHING)
    assert user.record(done.id)["sandbox"]["spare"]
    assert "password =\n" in done.err and password not in done.err and token not in done.err


def test_a_submodules_secrets_are_withheld_and_let_in_one_by_one(user, project):
    project.git("-c", "protocol.file.allow=always", "submodule", "add", user.repository("library"), "lib")
    project.commit()
    project.write({"lib/one.env": "hush1\n", "lib/two.env": "hush2\n"})
    done = user.session(project, "cat lib/*.env | tee copy", "--allow-secret=lib/one.env")
    assert "hush1\n" in done.err and "hush2" not in done.err and "lets one in): lib/two.env\n" in done.err
    assert saved(done) == {"copy"}


@pytest.mark.parametrize("variable", ["PATCHLAB_HOME", "XDG_DATA_HOME", "HOME"])
def test_patchlabs_own_folders_are_no_part_of_a_snapshot(user, project, variable):
    environment = {variable: ".pl" if variable == "PATCHLAB_HOME" else str(project / ".pl")}
    if variable == "HOME":
        project, environment = Repository(user, user.home), {}
        project.git("init")
        user.configure("branch_prefix: patchlab/\n")
        project.commit({"a.txt": "a\n"})
    found = "echo found $(find . -name .git -prune -o -type f -path '*patchlab*' -print)."
    done = user.session(project, f"{found}; touch new", cwd=project, environment=environment)
    assert "found ." in done.err and "Patchlab's own folders" in done.err
    assert project.git("diff", "--name-only", "main", f"patchlab/{done.id}") == "new"
    user.run("destroy", "--force", done.id, cwd=project, environment=environment)


@pytest.mark.parametrize("network", ["none", "open"])
def test_secrets_from_copies_variables_and_credentials_do_not_return(user, project, network):
    copied, given, key, token = (noise(seed, 16) for seed in range(4))
    project.commit({".gitignore": "local.json\nplain.json\n"})
    project.write({"local.json": f'{{"db_password": "{copied}"}}', "plain.json": '{"colour": "green"}'})
    user.write("token", f"{token}\n")
    user.add_tool(
        "keyed",
        "authentication: {method: file_copy, copies: [{host: ~/token, container: ~/token}]}\n"
        "passed_variables: [MODEL_KEY]\n",
    )
    script = """
        cp local.json local.backup.json; cp plain.json fine.json; echo "use $(cat ~/token)" > login.txt
        echo "mysql -p$DB_PASSWORD" > db.sh; echo "$MODEL_KEY" > model.txt; echo "$MODE" > fine.txt
    """
    flags = [f"--copy={project / name}.json" for name in ("local", "plain")]
    user.write("deploy.md", f"password: {given[::-1]}\n")
    script, flags = script + "cp ~/context/deploy.md .", [*flags, f"--context={user.home / 'deploy.md'}"]
    flags += ["-e", "DB_PASSWORD", "-e", "MODE=production", f"--network={network}"]
    done = user.session(project, script, *flags, tool="keyed", environment={"DB_PASSWORD": given, "MODEL_KEY": key})
    assert saved(done) == {"local.backup.json", "login.txt", "db.sh", "model.txt", "deploy.md"}
    assert on_branch(project, done.id) == {"a.txt", "b.txt", ".gitignore", "fine.json", "fine.txt"}
    assert not any(secret in objects(project) for secret in (copied, given, key, token))
