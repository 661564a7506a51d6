"""Compose files are read by their specification, and as people save them."""

from pathlib import Path

import pytest

from patchlab.errors import PatchlabError
from patchlab.settings.compose.model import PortMapping, Volume
from patchlab.settings.compose.reader import read_compose
from patchlab.settings.compose.variables import Interpolation, parse_env_file

pytestmark = pytest.mark.pure


def read(files, *paths, **variables):
    contents = {Path("/p", name): text.encode() if isinstance(text, str) else text for name, text in files.items()}
    return read_compose([Path("/p", name) for name in paths or ["compose.yml"]], contents.get, variables)


def test_interpolation_has_all_its_forms():
    seen = Interpolation({"A": "a", "EMPTY": ""})
    forms = "$A ${A} $$A ${NO:-${A}b} ${EMPTY:-c} [${EMPTY-c}] ${A:+d} [${EMPTY:+d}] ${EMPTY+d} ${NO:-{}} 5$ $1"
    assert (seen.expand(forms), seen.unset) == ("a a $A ab c [] d [] d {} 5$ $1", set())
    assert seen.expand("${EMPTY?}${EMPTY:?set it}${GONE?}$LOST") == ""
    assert (seen.required, seen.unset) == ({"EMPTY", "GONE"}, {"EMPTY", "GONE", "LOST"})


def test_an_env_file_is_read_as_people_write_it_and_its_errors_show_no_value():
    text = (
        '\ufeff# Note\r\nexport A = one two # why\r\nB=\'$A\nx\' # why\nC="${A}\\t\\"\\$A"\nD=a#b\nE=\nF: f\nMINE\n\n'
    )
    assert parse_env_file(text.encode(), {"MINE": "m"}) == {
        **{"A": "one two", "B": "$A\nx", "C": 'one two\t"$A'},
        **{"D": "a#b", "E": "", "F": "f", "MINE": "m"},
    }
    with pytest.raises(ValueError, match=r"^line 2: it is not NAME=VALUE, or a quote is never closed$"):
        parse_env_file(b'A=1\nB="hush', {})


def test_files_anchors_includes_and_overrides_add_up():
    base = """
        include: [more/cache.yml]
        x-common: &common {user: nobody, environment: {ON: yes, VERSION: 1.10}}
        services:
          db:
            <<: *common
            extends: {file: more/common.yml, service: base}
            image: postgres:${TAG:-15}
            command: postgres -c 'a=b c'
            env_file: [db.env, {path: absent.env, required: false}]
            ports: [22:22, "127.0.0.1:54320:5432", 53/udp]
            volumes: [./a:/a:ro, data:/data]
            networks: {back: {aliases: [sql]}}
            secrets: [word]
            depends_on: [cache]
            labels: ["${UNUSED:?}"]
          extra: {image: x, profiles: [debug], ports: ["1:2"]}
          gone: {image: x}
        secrets: {word: {file: word.txt}}
    """
    override = """
        services:
          db:
            user: !reset null
            environment: [ON=off, MINE, NOT_MINE]
            volumes: [{type: bind, source: b, target: /a}]
            depends_on: {cache: {condition: service_healthy}}
            healthcheck: {test: pg_isready, interval: 1m30s, retries: 2}
          extra: {ports: !override ["7-8:9-10"]}
          gone: !reset
    """
    files = {"compose.yml": base, "over.yml": override, ".env": "TAG=16\nMINE=file", "db.env": "ON=env\nFROM=env"}
    files["more/common.yml"] = "services: {base: {container_name: main, volumes: ['./c:/c'], privileged: true}}"
    files["more/cache.yml"] = "services: {cache: {image: 'redis:$TAG', build: .}}".encode("utf-16")
    cache, db, extra = read(files, "compose.yml", "over.yml", MINE="mine").services.values()
    assert (cache.image, cache.build.dockerfile) == ("redis:16", Path("/p/more/Dockerfile"))
    assert (db.image, db.command, db.user) == ("postgres:16", ("postgres", "-c", "a=b c"), None)
    assert db.environment == {"ON": "off", "FROM": "env", "VERSION": "1.10", "MINE": "mine"}
    assert (db.unset, db.required, db.absent_files, db.privileges) == (("NOT_MINE",), (), (), ("privileged",))
    assert db.ports == (PortMapping(22, 22), PortMapping(5432, 54320))
    assert db.volumes == (
        *(Volume("/c", Path("/p/more/c")), Volume("/a", Path("/p/b")), Volume("/data", name="data")),
        Volume("/run/secrets/word", Path("/p/word.txt")),
    )
    assert (db.aliases, db.depends_on) == (("main", "sql"), {"cache": "service_healthy"})
    assert (db.health.command, db.health.seconds) == (("/bin/sh", "-c", "pg_isready"), 180)
    assert (extra.ports, extra.active) == ((PortMapping(9, 7), PortMapping(10, 8)), False)
    assert read(files, COMPOSE_PROFILES="a,debug").services["extra"].active


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("{ports: [http]}", "a port is not a number"),
        ('{command: "echo \'"}', "`command`: no closing quotation"),
        ("{image: '${A'}", "never closed"),
        ("{extends: bad}", "leads back to itself"),
        ("{extends: {file: no.yml, service: x}}", "no.yml: it is missing"),
        ("{environment: {A: [1]}}", "the value of A is not text"),
        ("{volumes: [[a]]}", "`volumes`: an entry is not text"),
        ("[1]", "it is not a mapping"),
    ],
)
def test_a_fault_in_one_service_spares_the_others(entry, problem):
    bad, good = read({"compose.yml": f"services: {{bad: {entry}, good: {{image: redis}}}}"}).services.values()
    assert (problem in bad.problem, good.image) == (True, "redis"), bad.problem


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("services:\n\tdb: 1", "line 2: invalid YAML"),
        ("services:\n  db:\n    image: {{ image }}", "line 3: a key is not text"),
        ("services: [db]", "`services` is not a mapping"),
        (b"# caf\xe9\nservices:", "not UTF-8"),
        ("services: &a {db: *a}", "an alias contains itself"),
        ("include: [compose.yml]", "leads back to itself"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(text, problem):
    with pytest.raises(PatchlabError) as raised:
        read({"compose.yml": text})
    assert raised.value.message.startswith("/p/compose.yml: ") and problem in raised.value.message
