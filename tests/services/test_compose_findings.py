"""What `init` says of Compose files, what needs trust, and what a service may be given."""

import json

import pytest

pytestmark = pytest.mark.pure

STACK = """
services:
  app: {build: ., depends_on: [db, queue]}
  worker: {image: example.test/team/shop-worker}
  watcher: {image: "alpine", volumes: ["../..:/code"]}
  db: {image: "pgvector/pgvector:pg16", ports: ["54320:5432"], env_file: ../../.env}
  test-db: {image: postgres, ports: ["5433:5432"]}
  fill: {image: postgres, entrypoint: psql -f fill.sql, depends_on: [db]}
  third-db: {image: postgres}
  queue: {image: rabbitmq, profiles: [full], privileged: true, volumes: ["/var/run/docker.sock:/var/run/docker.sock"]}
  search: {image: search, profiles: [full]}
  console: {image: adminer}
  mail: {image: mailpit}
  keyed: {image: keyed, environment: ["KEY=${KEY:?}"]}
  odd: {image: odd, ports: [many]}
"""


def test_the_development_file_is_found_and_each_service_is_started_or_named(user):
    files = {
        "compose.yaml": "services: {live: {image: mysql}}",
        "docker/production/compose.yml": "services: {live: {image: mysql}}",
        "docker/development/compose.yml": STACK,
        "compose.dev.yml": "services:\n\tbroken",
        ".env": "POSTGRES_PASSWORD=made-up-hush-1\n",
        ".patchlab.json": '{"ignore_detected": ["mail"]}',
    }
    project = user.repository("shop", files)
    before = user.run("init", project, "--json", environment={"KEY": "mine"})
    assert json.loads(before.out)["services"] == ["postgresql", "test-db"]
    assert "compose.dev.yml: line 2: invalid YAML" in before.err
    assert "its Compose file is not trusted (`patchlab trust`): fill, queue\n" in before.err
    assert "may run as queue: rabbitmq" in user.run("trust", project, "--yes").err
    said = user.run("init", project, environment={"KEY": "mine"}).err
    for line in (
        "db, on localhost:5432, 54320: Debian's postgresql with pgvector stands in for pgvector/pgvector:pg16, since",
        "The services do not get .env, which is withheld or ignored; --allow-secret .env lets it in",
        "Service queue: rabbitmq\n",
        "queue goes without what it asks of this machine: /var/run/docker.sock, privileged",
        "db has port 5432, so test-db answers only at localhost:5433",
        "since db has its port, 5432: third-db",
        "since it is built from the project's own files: app",
        "since it is the project's own image: worker",
        "since it runs the project's own code: watcher",
        "since it needs a profile, as in -e COMPOSE_PROFILES=full: search",
        "since it is a console for people: console",
        "since ignore_detected names it: mail",
        "since it has no value for KEY (-e NAME passes on yours): keyed",
        "a port is not a number from 1 to 65535: odd",
        "using docker/development/compose.yml, and not compose.dev.yml, compose.yaml, docker/production/compose.yml",
    ):
        assert line in said
    user.configure(f"projects: {{'{project.path}': {{allow_secret: [.env], env: [KEY]}}}}\n")
    said = user.run("init", project, environment={"KEY": "mine"}).err
    assert "54320: pgvector/pgvector:pg16, or Debian's" in said and "Service keyed" in said


def test_compose_has_its_own_trust_which_covers_an_image_that_a_variable_chooses(user):
    project = user.repository(files={".patchlab.json": '{"requirements": {"system_packages": ["jq"]}}'})
    user.run("trust", project, "--yes")
    project.commit({"compose.yml": "services: {one: {image: '${IMAGE}'}}", ".env": "IMAGE=first\n"})
    asked = user.run("trust", project, "--yes").err
    assert "may run as one: first" in asked and "jq" not in asked
    project.write({".env": "IMAGE=first\nOTHER=1\n"})
    assert "may run" not in user.run("trust", project, "--yes").err
    project.commit({".env": "IMAGE=second\n"})
    assert "may run as one: second" in user.run("trust", project, "--yes").err
    project.git("switch", "--quiet", "--create", "other")
    project.commit({"compose.yml": "include: [more/it.yml]", "more/it.yml": "services: {two: {image: third}}"})
    project.git("switch", "--quiet", "-")
    assert "may run as two: third" in user.run("trust", project, "--yes", "--from=other").err
    user.run("trust", project, "--revoke")
    assert list((user.state / "trust").iterdir()) == []


def test_a_devcontainer_chooses_the_files_and_the_services(user):
    devcontainer = {"dockerComposeFile": ["../ops.yml", "extra.yml"], "service": "dev", "runServices": ["cache"]}
    files = {
        ".devcontainer/devcontainer.json": json.dumps(devcontainer),
        ".devcontainer/extra.yml": "services: {dev: {image: team/dev, depends_on: [db]}}",
        "ops.yml": "services: {db: {image: postgres}, cache: {image: redis}, sql: {image: mysql}}",
        "compose.yml": "services: {other: {image: mysql}}",
    }
    done = user.run("init", user.repository(files=files), "--json")
    assert sorted(json.loads(done.out)["services"]) == ["postgresql", "redis"]
    assert "since it is the sandbox itself: dev" in done.err and "runServices does not name it: sql" in done.err


def test_a_database_that_the_project_builds_gets_a_stand_in_and_pwd_is_the_files_folder(user):
    compose = """
    services:
      db: {build: ./docker/postgres, volumes: ["${PWD}/init.sql:/docker-entrypoint-initdb.d/init.sql"]}
      app: {build: ., environment: [POSTGRES_DB=shop], depends_on: [db]}
    """
    done = user.run("init", user.repository(files={"compose.yml": compose, "init.sql": "select 1;"}), "--json")
    assert json.loads(done.out)["services"] == ["postgresql"]
    assert ("own files: app\n" in done.err, "goes without" in done.err, "PWD" in done.err) == (True, False, False)
