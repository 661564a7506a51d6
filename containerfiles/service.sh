#!/bin/sh
# The services that can run beside a sandbox: `service.sh KIND install|run|ready`.
# They listen only on the sandbox's own loopback and hold nothing but test data, so they ask for no password.
set -eu
: "${SERVICE_USER:=patchlab}" "${SERVICE_DATABASE:=test}"

packages() { sh /opt/patchlab/prepare.sh packages "$@"; }

postgresql_install() {
    packages postgresql
    ln -s /usr/lib/postgresql/*/bin /opt/postgresql
    install -d -o postgres /data
    su postgres -c '/opt/postgresql/initdb --auth=trust --encoding=UTF8 --locale=C.UTF-8 --no-sync /data'
}

postgresql_run() {
    rm -f /data/postmaster.pid
    exec /opt/postgresql/postgres -D /data -c fsync=off -c unix_socket_directories=/tmp
}

postgresql_ready() {
    until /opt/postgresql/pg_isready -q -h 127.0.0.1; do sleep 0.1; done
    /opt/postgresql/createuser -h 127.0.0.1 --superuser "$SERVICE_USER" 2>/dev/null || :
    /opt/postgresql/createdb -h 127.0.0.1 "$SERVICE_DATABASE" 2>/dev/null || :
}

redis_install() { packages redis-server; }

redis_run() { exec redis-server --bind 127.0.0.1 --dir /var/lib/redis; }

redis_ready() { until [ "$(redis-cli ping 2>/dev/null)" = PONG ]; do sleep 0.1; done; }

mariadb_install() { packages mariadb-server; }

mariadb_run() { exec mariadbd --skip-grant-tables --socket=/tmp/mariadb.sock --pid-file=/tmp/mariadb.pid; }

mariadb_ready() {
    until mariadb --host=127.0.0.1 -e "CREATE DATABASE IF NOT EXISTS \`$SERVICE_DATABASE\`" 2>/dev/null; do sleep 0.1; done
}

"$1_$2"
