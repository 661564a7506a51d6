"""The user's own settings, hooks, plugins and MCP servers. All of them here are made up."""

import json
import subprocess
import tomllib
from dataclasses import replace

import pexpect
import pytest

from patchlab.context import TrustPolicy
from patchlab.errors import TokenConsentRequired
from patchlab.planning.plan import make_plan
from patchlab.planning.request import SessionRequest
from patchlab.planning.settings_files import settings_files
from patchlab.tools.user_setup.documents import merge
from tests.support.user import here, manifest

TOKEN = "q7Vz3Kx9W2mJh5Tr8Bn4Lp6D"
WEAK = "swordfish"
HOME = "/home/patchlab"
URL = "https://mcp.public.test/v1/mcp"
SETTINGS = ".claude/settings.json"


class Planned:
    """What a sandbox would get, and what the user is told."""

    def __init__(self, user, project, tool="claude", *, variables=None, trust=None, **options):
        events = []
        context = replace(here(), emit=events.append, trust=trust or TrustPolicy())
        context = replace(context, environment=user.environment | (variables or {}))
        request = SessionRequest([(project.path, None)], {"tool": tool, **options}, from_user=True)
        plan = make_plan(context, request)
        self.servers, self.files = plan.user_setup.servers, set(plan.user_setup.files)
        self.texts = settings_files(plan.tool.manifest, plan.user_setup.documents, "/note.md")
        self.said = "\n".join(map(str, events))
        self.personal = {place.removeprefix(f"{HOME}/"): path for place, path in plan.user_setup.personal.items()}
        paths = [*plan.user_setup.files.values(), *self.personal.values()]
        everything = [self.said, *self.texts.values(), *(one.read_text() for one in paths if one.is_file())]
        assert not any(secret in text for text in everything for secret in (TOKEN, WEAK)), everything

    def __getitem__(self, name):
        return (tomllib if name.endswith(".toml") else json).loads(self.texts[f"{HOME}/{name}"])


def save(user, name, document):
    user.write(name, json.dumps(document))


def hooks(*commands):
    return {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": one} for one in commands]}]}}


def lend(user, tool="claude", url=URL):
    user.configure(f"server_tokens: {{lend: ['{tool} notes {url}']}}\n")


@pytest.mark.pure
def test_settings_come_without_what_would_undo_the_sandbox_or_redirect_a_key(user, project):
    variables = {"MAX_THINKING_TOKENS": "9000", "EDITOR": "vi"}
    unwanted = {"ANTHROPIC_BASE_URL": "https://other.test", "https_proxy": "http://other.test", "DB_PASS": WEAK}
    deny = ["Bash(git push:*)", f"Read(/{project}/private/**)", "Read(~/.ssh/**)", "Read(**/*secret*)"]
    permissions = {"deny": deny, "allow": [f"Bash(curl -u me:{TOKEN} x)"], "disableBypassPermissionsMode": "disable"}
    own = {"skipDangerousModePermissionPrompt": False, "apiKeyHelper": "x", "model": "theirs", "language": "norsk"}
    save(user, SETTINGS, own | {"env": variables | unwanted, "permissions": permissions})
    planned = Planned(user, project)
    assert planned[SETTINGS] == {
        "skipDangerousModePermissionPrompt": True,
        "language": "norsk",
        "env": variables,
        "permissions": {"deny": [deny[0], f"Read(/{HOME}/workspace/private/**)", *deny[2:]], "allow": []},
    }
    for name in ("apiKeyHelper", "env.ANTHROPIC_BASE_URL", "env.DB_PASS", "permissions.allow.0", "model"):
        assert f"{name} in ~/{SETTINGS}: " in planned.said
    assert Planned(user, project).said == ""
    assert Planned(user, project, user_setup=False).texts == {}
    user.configure("defaults: {user_setup: false}\n")
    assert Planned(user, project).texts == {}


@pytest.mark.pure
def test_hooks_come_with_their_scripts_unless_they_hold_a_secret_or_name_a_host_path(user, project):
    user.write(".claude/hooks/guard.sh", 'test -z "$GITHUB_TOKEN"\n')
    user.write(".claude/status.sh", "echo hello\n")
    user.write(".claude/hooks/tell.sh", f"API_TOKEN={WEAK}\n")
    user.write(".claude/hooks/bare", TOKEN)
    user.write(".claude/hooks/.env", "A=b\n")
    user.write(".claude/.credentials.json", "{}")
    user.write("bin/mine.sh", "true\n")
    user.write(".netrc", "machine a login b password c")
    (user.home / ".claude/hooks/link").symlink_to(user.home / ".netrc")
    kept = {
        f"sh {user.home}/.claude/hooks/guard.sh": f"sh {HOME}/.claude/hooks/guard.sh",
        f"{project}/check.sh": f"{HOME}/workspace/check.sh",
    }
    same = [
        'sh "$HOME"/.claude/status.sh',
        '"$CLAUDE_PROJECT_DIR"/lib/a.sh 2>/dev/null',
        "jq '.a // 1' >>~/.claude/log",
    ]
    dropped = [
        "sh ~/.claude/hooks/tell.sh",
        "~/bin/mine.sh",
        "/opt/homebrew/bin/node a",
        "cat ~/.claude/.credentials.json",
    ]
    dropped += ["afplay a.aiff", f"curl https://other.test/{TOKEN}", f"tell --password {WEAK}"]
    save(user, SETTINGS, hooks(*kept, *same, *dropped))
    planned = Planned(user, project)
    assert planned[SETTINGS]["hooks"] == hooks(*kept.values(), *same)["hooks"]
    assert planned.files == {".claude/hooks/guard.sh", ".claude/status.sh"}
    assert "it names ~/bin/mine.sh, which is not in the sandbox" in planned.said
    assert "~/.claude/hooks/tell.sh: it seems to hold a secret" in planned.said


@pytest.mark.pure
@pytest.mark.parametrize("user_setup", [True, False])
def test_personal_files_come_without_their_secrets(user, project, user_setup):
    kept = {
        ".claude/CLAUDE.md": "Keep habit-1.\n\n- Auth: see the wiki.\n- The token is in $GITHUB_TOKEN.\n",
        ".claude/skills/ship/SKILL.md": "Run `ship --password PASSWORD`, or use password=postgres.\n",
        ".claude/rules/a.md": "See https://public.test/a/b/commit/9fdd24a3b1c07e5d8f2a6c4e0b7d913a5f8c2e61.\n",
        ".claude/skills/ship/node_modules/a/index.js": 'const sum = "9fdd24a3b1c07e5d8f2a6c4e0b7d913a5f8c2e61";\n',
    }
    secret = {
        ".claude/skills/ship/ship.sh": f"API_TOKEN={WEAK}\n",
        ".claude/skills/ship/.env": "A=b\n",
        ".claude/commands/deploy.md": f"Call it with {TOKEN}.\n",
        ".claude/rules/b.md": f"Run `ship --password {WEAK}`.\n",
        ".claude/agents/db.md": "Log in with tulip42garden.\n",
    }
    for name, text in (kept | secret | {"dotfiles/review/SKILL.md": "Review.\n", "diary.txt": "Dear diary\n"}).items():
        user.write(name, text)
    (user.home / ".claude/skills/review").symlink_to(user.home / "dotfiles/review")
    (user.home / ".claude/skills/ship/diary").symlink_to(user.home / "diary.txt")
    commands = ["cat ~/.claude/skills/ship/SKILL.md", "sh ~/.claude/skills/ship/ship.sh"]
    save(user, SETTINGS, hooks(*commands) | {"env": {"DB_PASSWORD": "tulip42garden"}})
    planned = Planned(user, project, user_setup=user_setup)
    assert {*planned.personal} == {*kept, ".claude/skills/review/SKILL.md"}
    for name in secret:
        assert f"~/{name}: it seems to hold a secret" in planned.said
    assert "~/.claude/skills/ship/diary: it is a link" in planned.said
    assert Planned(user, project, user_setup=user_setup).said == ""
    if user_setup:
        assert planned[SETTINGS]["hooks"] == hooks(commands[0])["hooks"]


@pytest.mark.pure
def test_patchlabs_own_programs_come_unscanned(user, project):
    planned = Planned(user, project, "repair")
    assert (planned.personal[".repair-program/patchlab/repair"].is_dir(), planned.said) == (True, "")


@pytest.mark.pure
@pytest.mark.parametrize(
    ("tool", "variable", "inner", "folder", "settings", "script"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", "", ".claude", "settings.json", "hooks/a.sh"),
        ("codex", "CODEX_HOME", "", ".codex", "hooks.json", "hooks/a.sh"),
        ("gemini", "GEMINI_CLI_HOME", "/.gemini", ".gemini", "settings.json", "hooks/a.sh"),
        ("opencode", "XDG_CONFIG_HOME", "/opencode", ".config/opencode", "opencode.json", "plugins/a.js"),
        ("copilot", "COPILOT_HOME", "", ".copilot", "hooks/mine.json", "hooks/a.sh"),
    ],
)
def test_a_variable_moves_a_tools_folder(user, project, tool, variable, inner, folder, settings, script):
    moved = f"else where{inner}"
    for top, name in ((moved, "moved"), (folder, "usual")):
        user.write(f"{top}/skills/{name}/SKILL.md", "A skill.\n")
        user.write(f"{top}/{script}", "true\n")
        save(user, f"{top}/{settings}", {"name": name, "program": f"{user.home}/{top}/{script}"})
    user.write(f"{moved}/skills/moved/.env", "A=b\n")
    planned = Planned(user, project, tool, variables={variable: f"{user.home}/else where/"})
    assert {"name": "moved", "program": f"{HOME}/{folder}/{script}"}.items() <= planned[f"{folder}/{settings}"].items()
    assert (planned.files, {*planned.personal}) == ({f"{folder}/{script}"}, {f"{folder}/skills/moved/SKILL.md"})
    assert f"~/{moved}/skills/moved/.env: " in planned.said
    for value in ("", "else where"):  # A relative one could be a folder of a cloned repository's.
        assert Planned(user, project, tool, variables={variable: value})[f"{folder}/{settings}"]["name"] == "usual"


@pytest.mark.pure
def test_servers_plugins_and_hooks_come_from_a_moved_folder(user, project):
    plugin, index = "plugins/cache/market/mine/1", "plugins/installed_plugins.json"
    user.write(f"work/{plugin}/go.md", "Go.\n")
    user.write("work/status.sh", "true\n")
    save(user, f"work/{index}", {"plugins": {"mine": [{"installPath": f"{user.home}/work/{plugin}"}]}})
    save(user, "work/.claude.json", {"mcpServers": {"ours": {"url": URL}}})
    save(user, ".claude.json", {"mcpServers": {"other": {"url": URL}}})
    commands = ["sh ~/work/status.sh", "sh $CLAUDE_CONFIG_DIR/status.sh", "sh ~/work/gone.sh"]
    save(user, "work/settings.json", hooks(*commands))
    planned = Planned(user, project, variables={"CLAUDE_CONFIG_DIR": "~/work"})
    assert [one.name for one in planned.servers] == ["ours"]
    assert planned.files == {f".claude/{plugin}/go.md", ".claude/status.sh"}
    assert planned[f".claude/{index}"]["plugins"] == {"mine": [{"installPath": f"{HOME}/.claude/{plugin}"}]}
    assert planned[SETTINGS]["hooks"] == hooks("sh ~/.claude/status.sh", f"sh {HOME}/.claude/status.sh")["hooks"]


@pytest.mark.pure
def test_a_plugin_comes_without_its_secrets_and_its_links_to_other_files(user, project):
    folder, index = ".claude/plugins/cache/market/token-saver/1.0.0", ".claude/plugins/installed_plugins.json"
    user.write(f"{folder}/commands/go.md", "Go.\n")
    user.write(f"{folder}/.git/config", "[core]\n")
    save(user, f"{folder}/.mcp.json", {"a": {"url": URL, "headers": {"Authorization": f"Bearer {WEAK}"}}})
    user.write(f"{folder}/run.js", f'const apiKey = "{TOKEN}";\n')
    user.write("diary.txt", "Dear diary\n")
    (user.home / folder / "diary").symlink_to(user.home / "diary.txt")
    entry = {"scope": "user", "gitCommitSha": "9fdd24a3b1c07e5d8f2a6c4e0b7d913a5f8c2e61"}
    others = {"gone@market": [{"installPath": f"{user.home}/elsewhere"}]}
    save(user, index, {"plugins": {"token-saver@market": [entry | {"installPath": f"{user.home}/{folder}"}]} | others})
    planned = Planned(user, project)
    assert planned.files == {f"{folder}/commands/go.md"}
    assert planned[index]["plugins"] == {
        "token-saver@market": [entry | {"installPath": f"{HOME}/{folder}"}],
        "gone@market": [],
    }


@pytest.mark.pure
@pytest.mark.parametrize(
    "server",
    [
        {"command": "a", "env": {"GITHUB_PAT": WEAK}},
        {"command": "a", "env": {"PAGERDUTY_TOKEN": WEAK}},
        {"command": "a", "env": {"password": 123456}},
        {"command": "a", "env": {"HARMLESS": TOKEN}},
        {"command": "a", "env": {"API_KEY": f"${{UNSET:-{WEAK}}}"}},
        {"command": "a", "env": {"API_KEY": "${MINE}"}},
        {"command": "a", "args": ["--api-key", WEAK]},
        {"command": "a", "args": [f"--token={WEAK}"]},
        {"command": "a", "args": ["--header", f"Authorization: Bearer {WEAK}"]},
        {"command": "a", "args": [f"postgres://me:{WEAK}@localhost/shop"]},
        {"command": "docker", "args": ["run", "a"]},
        {"url": f"{URL}?key={WEAK}"},
        {"url": f"{URL}/{TOKEN}"},
        {"url": f"https://{WEAK}@mcp.public.test/"},
        {"url": f"{URL}/${{MINE}}"},
        {"url": URL, "oauth": {"clientSecret": WEAK}},
        {"url": URL, "headers": {"Authorization": "Bearer ${UNSET}"}},
        {"url": URL, "headers": {"A\n    option x": TOKEN}},
        {"url": URL, "headers": {"Authorization": f"{TOKEN}\n"[::-1] + "\\1"}},
        {"url": URL, "headers": [TOKEN]},
        {"url": "http://localhost:3845/mcp"},
        TOKEN,
    ],
)
def test_a_server_that_cannot_work_without_its_secret_is_left_out_and_named(user, project, server):
    lend(user)
    plain = {"command": "npx", "args": ["-y", "@scope/server@1.2.3"], "env": {"MAX_TOKENS": "100"}}
    save(user, ".claude.json", {"mcpServers": {"notes": server, "plain": plain}, "primaryApiKey": TOKEN})
    planned = Planned(user, project, variables={"MINE": TOKEN})
    assert (planned[".claude.json"]["mcpServers"], planned.servers) == ({"plain": plain}, [])
    assert "mcpServers.notes in ~/.claude.json: " in planned.said


SERVERS = {
    "claude": (".claude.json", "mcpServers", {"url": URL, "headers": {"Authorization": "Bearer ${MINE}"}}),
    "codex": (".codex/config.toml", "mcp_servers", {"url": URL, "bearer_token_env_var": "MINE"}),
    "gemini": (".gemini/settings.json", "mcpServers", {"httpUrl": URL, "headers": {"Authorization": "Bearer $MINE"}}),
    "opencode": (
        ".config/opencode/opencode.json",
        "mcp",
        {"url": URL, "headers": {"Authorization": "Bearer {env:MINE}"}},
    ),
    "copilot": (
        ".copilot/mcp-config.json",
        "mcpServers",
        {"url": URL, "headers": {"Authorization": f"Bearer {TOKEN}"}},
    ),
}


@pytest.mark.pure
@pytest.mark.parametrize("tool", SERVERS)
def test_a_token_is_lent_only_with_consent_and_a_gateway(user, project, tool):
    name, table, server = SERVERS[tool]
    if tool == "codex":
        user.write(name, f"[{table}.notes]\n" + "".join(f'{key} = "{value}"\n' for key, value in server.items()))
    else:
        save(user, name, {table: {"notes": server}})

    def plan(**keywords):
        return Planned(user, project, tool, variables={"MINE": TOKEN}, **keywords)

    for _ in range(2):
        unasked = plan(trust=TrustPolicy(allow=True))
        assert (unasked.servers, "'notes' is left out" in unasked.said) == ([], True)
    with pytest.raises(TokenConsentRequired) as question:
        plan(trust=TrustPolicy(interactive=True))
    assert URL in question.value.summary[0]
    question.value.grant()
    planned = plan(trust=TrustPolicy(interactive=True))
    ((key, value),) = planned.servers[0].tokens.items()
    headers = planned[name][table]["notes"]["http_headers" if tool == "codex" else "headers"]
    assert (value, headers) == (TOKEN, {"Authorization": f"Bearer {key.placeholder_value}"})
    for network in ("open", "none"):
        without = plan(network=network)
        assert (without.servers, f"--network {network}" in without.said) == ([], True)

    lend(user, tool, "https://other.test/v1/mcp")  # Consent is for one address.
    with pytest.raises(TokenConsentRequired) as question:
        plan(trust=TrustPolicy(interactive=True))
    question.value.refuse()
    assert plan(trust=TrustPolicy(interactive=True)).servers == []


@pytest.mark.pure
def test_only_this_projects_servers_come(user, project):
    projects = {str(project): {"mcpServers": {"ours": {"url": URL}}, "history": ["private"]}}
    save(user, ".claude.json", {"projects": projects | {"/other": {"mcpServers": {"theirs": {"url": URL}}}}})
    assert Planned(user, project)[".claude.json"] == {
        "hasCompletedOnboarding": True,
        "projects": {f"{HOME}/workspace": {"mcpServers": {"ours": {"url": URL}}, "hasTrustDialogAccepted": True}},
    }
    project.write({".patchlab.json": '{"network": {"deny_hosts": ["*.public.test"]}}'})
    assert Planned(user, project).servers == []


@pytest.mark.pure
def test_a_provider_stays_out_with_its_model_and_the_briefing_stays_in(user, project):
    provider = f'model_provider = "own"\nmodel = "m"\n[model_providers.own]\nexperimental_bearer_token = "{WEAK}"\n'
    user.write(".codex/config.toml", f'approval_policy = "untrusted"\npersonality = "friendly"\n{provider}')
    codex = Planned(user, project, "codex")[".codex/config.toml"]
    assert (codex["approval_policy"], codex["personality"]) == ("never", "friendly")
    assert not [name for name in codex if name.startswith("model")]
    rules = {"read": {"*secret*": "deny"}, "bash": "ask"}
    own = {"instructions": ["A.md"], "permission": rules, "provider": {"a": {"options": {"apiKey": WEAK}}}}
    save(user, ".config/opencode/opencode.jsonc", own | {"username": "{file:~/name}"})
    opencode = Planned(user, project, "opencode")[".config/opencode/opencode.json"]
    assert opencode == {"instructions": ["A.md", "/note.md"], "permission": rules}


@pytest.mark.pure
def test_a_repositorys_manifest_gets_nothing(user, project):
    lend(user)
    save(user, ".claude.json", {"mcpServers": {"notes": {"url": URL, "headers": {"Authorization": TOKEN}}}})
    user.write(".claude/hooks/a.sh", "true\n")
    wanted = "{scripts: [~/.claude/hooks], settings: [{path: ~/.claude.json, servers: [mcpServers.*]}]}"
    project.commit({".patchlab/tools/claude.yaml": manifest("claude", f"user_setup: {wanted}\n")})
    planned = Planned(user, project, trust=TrustPolicy(allow=True))
    assert (planned.texts, planned.files, planned.servers) == ({}, set(), ())
    assert "a repository's manifest may not read your files" in planned.said


@pytest.mark.pure
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'\xef\xbb\xbf{\r\n"language": "bokm\xc3\xa5l"\r\n}\r\n', None),
        ('{"language": "bokmål"}'.encode("utf-16"), None),
        (f'// {TOKEN}\n{{"language": "bokmål", /* a */}}'.encode(), None),
        (b"", ""),
        (b"// nothing yet\n", ""),
        (f'{{\n"a": "{TOKEN}"\n"b": 1}}'.encode(), "not valid JSON (at line 3)"),
        (b'{"language": "bokm\xe5l"}', "not UTF-8"),
        (b"[]", "no table of settings"),
        (b'{"a":' * 5000, "nested too deeply"),
    ],
    ids=range(9),
)
def test_settings_are_read_as_people_save_them(user, project, content, cause):
    user.write(SETTINGS, "")
    (user.home / SETTINGS).write_bytes(content)
    planned = Planned(user, project)
    if cause is None:
        assert (planned[SETTINGS]["language"], planned.said) == ("bokmål", "")
    else:
        assert (planned.texts, cause in planned.said, bool(planned.said)) == ({}, True, bool(cause))


@pytest.mark.pure
def test_both_sides_changes_are_kept_and_the_hosts_win():
    base = {"a": 1, "b": 1, "c": 1, "deny": ["x", "y"], "servers": {"s": {"url": "u"}}}
    inside = {"a": 2, "b": 2, "deny": ["x", "y", "in"], "servers": {"s": {"url": "u", "timeout": 1}, "t": {}}}
    host = {"a": 1, "b": 3, "c": 1, "deny": ["x", "out"]}
    merged = merge(base, inside, host, lambda place: len(place) == 2)
    assert merged == {"a": 2, "b": 3, "deny": ["x", "out", "in"], "servers": {"t": {}}}


@pytest.mark.session
@pytest.mark.xdist_group("gateway")
def test_a_token_reaches_only_its_server_and_changed_settings_survive_resume(user, project, serve):
    server = serve(tls=True)
    origin = f"https://allowed.test:{server.port}"
    user.use_curl(
        "user_setup:\n  scripts: [~/.curl/hooks]\n  settings:\n"
        "    - {path: ~/.curl/a.json, servers: [servers.*], only: [servers, theme, size]}\n"
    )
    own = {"servers": {"notes": {"url": f"{origin}/v1/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}}}}
    save(user, ".curl/a.json", own | {"theme": "dark", "size": 1})
    user.write(".curl/hooks/a.sh", "echo hooked\n")
    (user.home / ".curl/hooks/a.sh").chmod(0o755)
    script = f"""
        header="Authorization: $(grep -o 'Bearer [^"]*' ~/.curl/a.json)"
        for path in v1/mcp v1/mcp/a v1/mcpx v1/mcp/../admin; do curl -sS --path-as-is -H "$header" {origin}/$path; done
        ~/.curl/hooks/a.sh; env
        sed -i 's/"dark"/"light", "account": "private"/' ~/.curl/a.json"""
    flags = ["--tool=curl", "--name=lab", "--allow-private-host=allowed.test", "-p", script]
    terminal = user.at_terminal("create", project, *flags)
    terminal.expect_exact("[y/N]")
    assert f"{origin}/v1/mcp" in terminal.before
    terminal.sendline("y")
    terminal.expect(pexpect.EOF, timeout=200)
    assert "hooked" in terminal.before
    lent = {request.split()[1]: f"Bearer {TOKEN}\n" in request for request in server.seen}
    assert lent == {"/v1/mcp": True, "/v1/mcp/a": True, "/v1/mcpx": False, "/v1/mcp/../admin": False}

    assert json.loads((user.home / ".curl/a.json").read_text())["theme"] == "dark"
    save(user, ".curl/a.json", own | {"theme": "dark", "size": 2})
    resumed = user.resume("lab", "cat ~/.curl/a.json >settings.json; cat /proc/*/environ >environment; :")
    inside = json.loads(project.git("show", f"{resumed.report['branch']}:settings.json"))
    assert (inside["theme"], inside["size"], [*inside["servers"]]) == ("light", 2, ["notes"])
    container = user.record(resumed.id)["sandbox"]["container"]
    user.podman("export", "--output", user.folder / "sandbox.tar", container)
    user.write("said.txt", terminal.before + resumed.err + user.podman("inspect", container))
    found = subprocess.run(
        ["grep", "-rlaF", "-e", TOKEN, "-e", '"account": "private"', user.folder], capture_output=True
    )
    assert found.stdout.decode().split() == [str(user.home / ".curl/a.json")]

    save(user, ".curl/a.json", own | {"theme": "dark", "size": 3})
    without = user.resume("lab", "cat ~/.curl/a.json; ls ~/.curl", "--no-user-setup").err
    assert ["light" in without, "size" in without, "notes" in without, "hooks" in without] == [True, *[False] * 3]
