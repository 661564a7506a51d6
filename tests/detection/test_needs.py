import json

import pytest

pytestmark = pytest.mark.pure


def detected(user, files):
    done = user.run("init", "--json", user.repository(files=files))
    return json.loads(done.out) | {"err": done.err}


PACKAGE = '{"scripts": {"test": "x"}}'


@pytest.mark.parametrize(
    ("files", "manager", "test"),
    [
        ({"requirements.txt": "pytest\n"}, "pip", "python -m pytest"),
        ({"requirements/base.txt": "django\n", "manage.py": ""}, "pip", "python manage.py test"),
        ({"pyproject.toml": "", "uv.lock": "", "tests/t.py": ""}, "uv", "python -m pytest"),
        ({"pyproject.toml": "\ufeff[tool.poetry]\r\nname = 'x'\r\n"}, "Poetry", None),
        ({"Pipfile": "[dev-packages]\npytest = '*'\n"}, "Pipenv", "python -m pytest"),
        ({"pyproject.toml": "", "pdm.lock": ""}, "PDM", None),
        ({"setup.py": "", "tox.ini": "[testenv]\r\ndeps =\r\n  a\r\n\r\n  pytest # b\r\n"}, "pip", "python -m pytest"),
        ({"pyproject.toml": "[tool.hatch.envs.test]\ndependencies = ['pytest']"}, "pip", "python -m pytest"),
        ({"package.json": PACKAGE}, "npm", "npm run test"),
        ({"package.json": PACKAGE, "pnpm-lock.yaml": ""}, "pnpm", "pnpm run test"),
        ({"package.json": '{"packageManager": "yarn@4.1.0+sha1.0"}'}, "yarn", None),
        ({"frontend/package.json": PACKAGE, "frontend/bun.lock": ""}, "bun", "bun run test"),
        (
            {"composer.json": '{"require-dev": {"phpunit/phpunit": "*"}, "suggest": []}'},
            "Composer",
            "vendor/bin/phpunit",
        ),
        ({"go.mod": "module x\n"}, "modules", "go test ./..."),
        ({"Cargo.toml": ""}, "Cargo", "cargo test"),
        ({"Gemfile": "", "spec/a.rb": ""}, "Bundler", "bundle exec rspec"),
        ({"pom.xml": ""}, "Maven", "mvn test"),
        ({"build.gradle.kts": "", "gradlew": ""}, "Gradle", "sh gradlew test"),
    ],
)
def test_each_manager_is_known_by_its_files(user, files, manager, test):
    assert [(one["manager"], one["test"]) for one in detected(user, files)["projects"]] == [(manager, test)]


@pytest.mark.parametrize(
    ("engines", "version"),
    [
        (">=14", 22),
        (">=24.1", 24),
        ("^18.20 || ^20", 20),
        (">=18 <21", 20),
        ("*", 22),
        (">=16.0.0 <23", 22),
        (">22", 24),
        ("16 - 18", 18),
    ],
)
def test_the_version_of_node_suits_the_project(user, engines, version):
    assert f"node {version} " in detected(user, {"package.json": json.dumps({"engines": {"node": engines}})})["err"]


def test_php_extensions_become_packages(user):
    composer = {
        "require": {"ext-json": "*", "ext-dom": "*"},
        "require-dev": {"ext-gd": "*"},
        "suggest": {"ext-intl": ""},
    }
    assert detected(user, {"composer.json": json.dumps(composer)})["packages"] == ["php-gd", "php-intl", "php-xml"]


def test_services_come_from_compose_and_clients_and_can_be_ignored(user):
    files = {
        "compose.yaml": "services: {db: {image: 'postgres:16'}, sql: {image: mysql}, app: {build: .}}",
        "requirements.txt": "Redis>=5\npsycopg2\n",
        ".patchlab.json": '{"ignore_detected": ["mariadb"]}',
    }
    found = detected(user, files)
    assert (found["services"], found["written"]) == (["postgresql", "redis"], False)
    assert found["packages"] == ["libpq-dev", "postgresql-client", "redis-tools"]


def test_a_misspelt_name_to_ignore_is_pointed_out(user):
    settings = '{"ignore_detected": ["Python", "postgres", "node"]}'
    warnings = detected(user, {"requirements.txt": "psycopg2\n", ".patchlab.json": settings})["err"]
    assert "'Python', but python is" in warnings
    assert "'postgres', but postgresql is" in warnings
    assert "'node'" not in warnings


@pytest.mark.parametrize("content", ["{", "[]", '{"scripts": 3}', b"\xff\xfe{}", " " * 2**20 + "{}"], ids=range(5))
def test_an_unreadable_project_file_warns_and_names_itself(user, content):
    found = detected(user, {"package.json": content})
    assert ("package.json cannot be read" in found["err"], len(found["projects"])) == (True, 1)


def test_settings_for_tooling_at_the_root_do_not_hide_the_parts(user):
    files = {"pyproject.toml": "[tool.ruff]", "package.json": "{}", "backend/setup.py": "", "web/package.json": "{}"}
    assert [one["folder"] for one in detected(user, files)["projects"]] == ["", "", "backend", "web"]
