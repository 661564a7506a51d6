"""Services run beside a sandbox. The images that Compose files name here are made from the tests' own base."""

import hashlib
import json

import pytest

from tests.support.engine import BASE_IMAGE

# Answers each line with what that prints as a shell command. It saves its notes only when it is asked to stop.
SERVER = r"""
use IO::Socket::INET;
$SIG{TERM} = sub { system "cat /tmp/notes >>/data/saved; rm /tmp/notes"; exit };
my $server = IO::Socket::INET->new(LocalPort => $ARGV[0], Listen => 9, ReuseAddr => 1) or die;
while (1) { my $client = $server->accept or next; my $line = <$client>; print $client `$line`; close $client }
"""
ASK = 'exec 3<>"/dev/tcp/$1/$2"; echo "$3" >&3; cat <&3\n'
COMPOSE = """
services:
  store:
    image: team/store:${TAG:-1}
    container_name: keeper
    ports: ["8080:80"]
    env_file: [{path: .env, required: false}]
    environment: [GIVEN, NOT_GIVEN]
    volumes: ["./seed:/seed:ro", "./seed/one:/data/one", "shared:/shared"]
    healthcheck: {test: [CMD, sh, -c, "touch /tmp/checked # ${PASSWORD:-}"]}
  job:
    image: team/store:1
    user: root
    entrypoint: [bash, /ask, store, "80", "ls /tmp/checked >/tmp/seen-by-job"]
    volumes: ["./ask:/ask"]
    depends_on: {store: {condition: service_healthy}}
  last:
    image: team/store:1
    command: ["7000"]
    expose: [7000]
    depends_on: {job: {condition: service_completed_successfully}}
  broken: {image: "team/store:1", entrypoint: "false", expose: [7001]}
"""


@pytest.fixture
def store_image(user):
    changes = [f"ENTRYPOINT {json.dumps(['perl', '/server.pl'])}", 'CMD ["80"]', "USER daemon", "ENV OWN=own"]
    changes += ["VOLUME /data", "WORKDIR /opt"]
    name = f"localhost/test-store:{hashlib.sha256(repr((SERVER, changes)).encode()).hexdigest()[:12]}"
    if not user.podman("images", "--quiet", name):
        files = user.folder / "image"
        (files / "data").mkdir(parents=True)
        (files / "data").chmod(0o777)
        (files / "server.pl").write_text(SERVER)
        container = user.podman("create", BASE_IMAGE, "true").strip()
        for one in ("data", "server.pl"):
            user.podman("cp", files / one, f"{container}:/{one}")
        user.podman("commit", "--quiet", *(f"--change={one}" for one in changes), container, name)
        user.podman("rm", container)
    user.configure(f"base_image_overrides: {{'team/store:1': '{name}'}}\n")


def volumes(user):
    return user.podman("volume", "ls", "--quiet", f"--filter=label=patchlab.state={user.state}").split()


def test_a_service_runs_as_its_image_and_file_say_and_its_data_follows_the_lab(user, store_image):
    files = {"compose.yml": COMPOSE, "ask": ASK, "seed/one": "seeded\n", ".env": "PASSWORD=made-up-hush-1\n"}
    project, mine = user.repository(files=files), {"GIVEN": "made-up-hush-2", "NOT_GIVEN": "made-up-hush-3"}
    user.run("trust", project, "--yes")
    script = """
        bash ask keeper 80 'echo $(id -un) $PWD $OWN $GIVEN [$NOT_GIVEN] $PASSWORD; ls /sys/class/net'
        bash ask localhost 8080 'cat /seed/one /data/one /tmp/seen-by-job; echo first >/tmp/notes'
        bash ask last 7000 'echo last is up'; grep store /patchlab/briefing.md
        sed -i s/team.store/chosen-by-the-tool/ compose.yml
    """
    done = user.session(project, script, "-e", "GIVEN", "--allow-secret=.env", environment=mine)
    assert (
        "daemon /opt own made-up-hush-2 [] made-up-hush-1\nlo\nseeded\nseeded\n/tmp/checked\nlast is up\n" in done.err
    )
    assert "`store` (`team/store:1`) runs at `localhost`, `store`, `keeper`, on port 80, 8080" in done.err
    assert "The service broken has ended with exit code 1" in done.err and done.err.count("Warning: The service") == 1
    assert "store gets no value for NOT_GIVEN; -e NAME passes on yours" in done.err
    assert user.podman("ps", "--quiet", f"--filter=name={done.id}") == ""
    assert not [path for path in user.state.rglob("*.json") if "made-up-hush" in path.read_text()]

    fork = user.json("fork", done.id)["id"]
    script = "bash ask store 80 'cat /data/saved; echo $GIVEN [$PASSWORD]; echo second >/tmp/notes'"
    again = user.resume(done.id, script, "--withhold-secrets", "--network=open")
    assert "first\nmade-up-hush-2 []\n" in again.err and "--allow-secret .env lets it in" in again.err
    user.run("destroy", done.id, "--force")
    assert user.shell(fork, "bash ask store 80 'cat /data/saved'") == "first\n"
    user.run("destroy", fork, "--force")
    assert (user.containers(), volumes(user)) == ([], [])


def test_no_image_runs_without_trust_and_no_data_crosses_a_verification(user, store_image):
    project = user.repository(files={"compose.yml": "services: {store: {image: 'team/store:1', expose: [80]}}"})
    project.commit({"ask": ASK})
    done = user.session(project, "! bash ask localhost 80 true && touch fixed", "--strict-trust")
    assert "Not started, since its Compose file is not trusted (`patchlab trust`): store" in done.err
    user.run("trust", project, "--yes")
    before = volumes(user)
    script = 'echo "found [$(bash ask store 80 \'ls /data\')]"; bash ask store 80 "touch /data/side-$(ls fixed)"'
    report = user.state / "evidence" / user.verify(done.id, "--test", script)["id"] / "report.json"
    assert report.read_text().count("found []") == 2
    assert volumes(user) == before


@pytest.mark.thorough
def test_debian_stands_in_with_the_files_settings_and_a_table_outlasts_the_session(user):
    compose = """
    services:
      db:
        image: postgres
        environment: [POSTGRES_USER=shop, "POSTGRES_PASSWORD=it's", POSTGRES_DB=my orders]
        volumes: ["./init.sql:/docker-entrypoint-initdb.d/init.sql", "./bad.sql:/docker-entrypoint-initdb.d/bad.sql"]
        ports: ["54320:5432"]
    """
    project = user.repository(files={"compose.yaml": compose, "init.sql": "create table t as select 1 as n;"})
    project.commit({"bad.sql": "create extension nosuch;"})
    query = "psql -Atc 'insert into t values (2)' -c 'select user, current_database(), sum(n) from t'"
    done = user.session(project, f"{query} -h db -p 54320")
    assert "shop|my orders|3\n" in done.err and "Debian's postgresql stands in for postgres" in done.err
    assert "The service db runs, but lacks part of its first data, since these failed: bad.sql." in done.err
    assert user.shell(done.id, f"{query} $DATABASE_URL").endswith("|5\n")
    assert "shop|my orders|7\n" in user.resume(done.id, query).err


@pytest.mark.slow
def test_the_other_stand_ins(user):
    compose = """
    services:
      cache: {image: redis, command: redis-server --requirepass word}
      vectors: {image: pgvector/pgvector}
      maps: {image: postgis/postgis, ports: ["5433:5432"]}
      sql:
        image: mysql
        environment: {MYSQL_USER: shop, MYSQL_PASSWORD: "it's", MYSQL_DATABASE: orders}
        volumes: ["./init:/docker-entrypoint-initdb.d"]
    """
    files = {"compose.yaml": compose, "init/1.sql": "grant all on more.* to shop; create table t as select 41 as n;"}
    files["init/2.sh"] = 'mysql -uroot -p"$MYSQL_ROOT_PASSWORD" orders -e "update t set n = n + 1"'
    script = """set -e; redis-cli -h cache -a word --no-auth-warning incr n
        redis-cli -u "$REDIS_URL" ping 2>/dev/null
        mariadb -h sql -u shop -Ne 'select n from t' orders 2>/dev/null
        psql -qc 'create extension if not exists vector'; psql -p 5433 -c 'select postgis_version()'"""
    done = user.session(user.repository(files=files), script)
    assert "PONG\n42\n" in done.err and "2\nPONG" not in done.err
    assert "2\nPONG\n42\n" in user.resume(done.id, script).err
