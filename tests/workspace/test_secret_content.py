"""What in a text counts as a secret, and how one is known again."""

import base64

import pytest

from patchlab.workspace import secret_names, secret_parts
from patchlab.workspace.fingerprints import Fingerprints
from patchlab.workspace.secret_content import plain_secrets_in
from patchlab.workspace.store import Store
from tests.support.credentials import hexadecimal, noise
from tests.support.user import here

pytestmark = pytest.mark.pure

PASSWORD = noise("content", 16)
FORMS = [
    ("a.py", "DB_PASSWORD = '@@'"),
    ("a.py", "connect('host=h password=@@')"),
    ("a.py", "u = 'jdbc:mysql://h/db?user=u&password=@@&ssl=true'"),
    ("a.py", "get(url, auth=('admin','@@'))"),
    ("a.py", 'HTTPBasicAuth("admin", "@@")'),
    ("a.py", 'smtp.login("me", "@@")'),
    ("a.py", 'run(["dump", "--password", "@@"])'),
    ("a.py", 'os.getenv("DB_PASSWORD") or "@@"'),
    ("a.py", "# password: @@"),
    ("a.py", "API_KEY = '@@'"),
    ("a.js", "const p = process.env.DB_PASSWORD || '@@'"),
    ("a.js", "const p = process.env['DB_PASS'] ?? '@@'"),
    ("a.go", 'dsn := "root:@@@tcp(h)/db"'),
    ("A.java", 'source.setPassword("@@");'),
    ("A.java", 'getConnection(url, "root", "@@");'),
    ("Dockerfile", "ENV DB_PASSWORD @@"),
    ("a.yaml", "env:\n- name: DB_PASSWORD\n  value: @@"),
    ("a.yaml", "A: ${DB_PASSWORD:-@@}"),
    ("a.json", '{"values":[{"key":"password","value":"@@"}]}'),
    ("a.json", '{\n\t"key": "api_token",\n\t"type": "secret",\n\t"value": "@@"\n}'),
    ("a.xml", "<name>db.password</name>\n<value>@@</value>"),
    ("a.sh", "DB_PW=@@"),
    ("a.sh", "dump --password @@"),
    ("a.sh", "mysql -h db -u root -p@@"),
    ("a.sh", "sshpass -p @@ ssh a"),
    ("a.sh", "curl -s \\\n  -u admin:@@ https://h"),
    ("a.sql", "CREATE USER a IDENTIFIED BY '@@';"),
    ("a.sql", "create user a with password '@@';"),
    ("a.md", "The password is @@."),
    ("auth.json", '{"password": "@@"}'),
]


def found(path, text, origin="local"):
    return {finding.value for finding in plain_secrets_in(path, text, origin)}


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_a_random_password_is_found_wherever_the_file_lies(name, form):
    for folder in ("", "docs/", "tests/", "demo/"):
        assert found(folder + name, form.replace("@@", PASSWORD, 1)) == {PASSWORD}
        assert found(folder + name, form.replace("@@", "${PASSWORD}", 1)) == set()


def test_a_chosen_password_counts_only_outside_tests_and_examples():
    for text in ('DB_PASS = "Summer2024!"', 'auth=("me", "Summer2024!")', '"host=h password=Summer2024!"'):
        assert (found("main.py", text), found("test_db.py", text)) == ({"Summer2024!"}, set())


@pytest.mark.parametrize(
    "text",
    [
        'render_pass = "shadow2d"',
        'first_pass = "stage1_lexer"',
        'help = {"password": "min8chars"}',
        'rules = {"password": "required|string|min:8"}',
        'ids = {"password": "confirm_password2"}',
        'password = password or "atLeast8Characters"',
        "connect(host=h, password=db_password2, token=someVeryLongCamelCaseName)",
        'run("mysql -h db -P3306 --protocol=tcp; docker login -p $TOKEN")',
        "# The password argon2id hashes is never kept.",
    ],
)
def test_what_is_said_about_a_password_is_none(text):
    assert found("main.py", text) == set()


@pytest.mark.parametrize("origin", ["committed", "local"])
def test_captions_are_no_login(origin):
    for caption in ("Password", "password", "Mot de passe", "Senha", "Contraseña", "パスワード"):
        for path in ("locales/en/auth.json", "fr/auth.json", "auth.json", "i18n/pt-BR/credentials.json"):
            assert found(path, f'{{"password": "{caption}"}}', origin) == set()
    assert found("auth.json", '{"password": "tulip"}', origin) == {"tulip"}
    assert found("auth.json", '{"http-basic": {"h": {"password": "Tulip"}}}', origin) == {"Tulip"}


def test_templates_of_env_files_are_not_secret_by_name():
    templates = [".env.dist", ".env.local.dist", "web/.env.d.ts", ".env.example", ".env.tpl"]
    real = [".env", ".env~", ".env.local", ".env.dist.local", ".env.district", ".env.php"]
    assert [*filter(secret_names.has_secret_name, templates + real)] == real


def test_which_variables_are_secret():
    plain = {"MODE": "production", "COMMIT": hexadecimal(1, 40), "MAX_TOKENS": "100000", "OPENAI_API_KEY": "ollama"}
    assert secret_parts.of_variables(plain | {"DB_PASSWORD": "postgres", "KEY_FILE": "/etc/a1/b2"}) == set()
    key = hexadecimal(2, 32)
    secret = {"DB_PW": 'tu"lips', "API_KEY": key, "OTHER": PASSWORD, "URL": "postgres://a:x7k2q9z@db/a"}
    assert secret_parts.of_variables(secret) == {'tu"lips', 'tu\\"lips', "tu%22lips", key, PASSWORD, "x7k2q9z"}


def test_of_a_copied_folder_only_the_secrets_are_noted(tmp_path):
    (tmp_path / "types.yml").write_text("password: string\n")
    assert secret_parts.of_copy(here(), tmp_path) == set()
    (tmp_path / "local.yml").write_text(f"host: somewhere\npassword: {PASSWORD}\n")
    assert {value for value in secret_parts.of_copy(here(), tmp_path) if len(value) not in (40, 64)} == {PASSWORD}


def test_a_fingerprint_finds_its_value_inside_a_word_and_does_not_hold_it(tmp_path):
    store = Store(here(), tmp_path)
    for value in (PASSWORD, "schlüssel 1"):
        Fingerprints.load(store).add(store, [value])
    prints = Fingerprints.load(store)
    assert set(prints.found_in(f"é -p{PASSWORD}x schlüssel 12")) == {PASSWORD, "schlüssel 1"}
    assert set(prints.found_in(f"{PASSWORD[:-1]} schlüssel")) == set()
    assert PASSWORD[:6] not in (tmp_path / "fingerprints").read_text()


def test_a_tests_basic_login_is_judged_by_its_password():
    weak, real = (base64.b64encode(f"username:{one}".encode()).decode() for one in ("password", PASSWORD))
    assert found("test_a.py", f'"Authorization": "Basic {weak}"\n"Authorization": "Basic {real}"') == {real}
