#!/bin/sh
# Debian's packages as services beside a sandbox: `service.sh KIND install [EXTENSION...]`, or `service.sh KIND run`.
# Each listens only on the sandbox's own loopback, and only once it is set up. The databases take any password.
set -eu
scripts=/docker-entrypoint-initdb.d

packages() { sh /opt/patchlab/prepare.sh packages "$@"; }

# run_scripts CLIENT...: as the usual images do, on the first start. One that fails is noted, and the rest go on.
run_scripts() {
    for script in "$scripts"/*; do
        case $script in
            *.sh) bash "$script" ;;
            *.sql) "$@" <"$script" ;;
            *.sql.gz) gunzip -c "$script" | "$@" ;;
        esac || echo "${script##*/}" >>/data/failed
    done
}

postgresql_install() {
    if [ $# = 0 ]; then
        packages postgresql
        ln -s /usr/lib/postgresql/*/bin /opt/postgresql
        install -d -o postgres /data
        su postgres -c '/opt/postgresql/initdb --auth=trust --encoding=UTF8 --locale=C.UTF-8 --no-sync /data/cluster'
    fi
    for extension; do
        [ "$extension" != postgis ] || extension=postgis-3
        packages "postgresql-$(cat /data/cluster/PG_VERSION)-$extension"
    done
}

postgresql_run() {
    export PATH="/opt/postgresql:$PATH" PGDATA=/data/cluster PGHOST=/tmp PGPORT="$SERVICE_PORT"
    rm -f "$PGDATA/postmaster.pid" /tmp/.s.PGSQL.*
    if ! [ -e /data/ready ]; then
        export POSTGRES_USER="$SERVICE_USER" POSTGRES_PASSWORD="$SERVICE_PASSWORD" POSTGRES_DB="$SERVICE_DATABASE"
        pg_ctl --wait -o '-c listen_addresses= -c fsync=off -k /tmp' start
        psql -q -v user="$POSTGRES_USER" -v password="$POSTGRES_PASSWORD" -v database="$POSTGRES_DB" <<'SQL'
SELECT format('CREATE ROLE %I LOGIN SUPERUSER', :'user') WHERE :'user' NOT IN (SELECT rolname FROM pg_roles) \gexec
ALTER ROLE :"user" PASSWORD :'password';
SELECT format('CREATE DATABASE %I OWNER %I', :'database', :'user')
WHERE :'database' NOT IN (SELECT datname FROM pg_database) \gexec
SQL
        set -- env PGUSER="$POSTGRES_USER" PGDATABASE="$POSTGRES_DB" psql -v ON_ERROR_STOP=1
        case $SERVICE_EXTENSIONS in *postgis*) "$@" -c 'CREATE EXTENSION IF NOT EXISTS postgis' ;; esac
        run_scripts "$@"
        pg_ctl --wait stop
        touch /data/ready
    fi
    exec postgres -c fsync=off -k /tmp
}

redis_install() {
    packages redis-server
    install -d -o redis /data
}

redis_run() {
    exec redis-server --bind 127.0.0.1 -::1 --port "$SERVICE_PORT" --dir /data --appendonly yes \
        --requirepass "$SERVICE_PASSWORD"
}

mariadb_install() {
    packages mariadb-server
    mv /var/lib/mysql /data
    install -d -o mysql /run/mysqld
}

# sql_text TEXT: as a string of SQL.
sql_text() { printf "'%s'" "$(printf %s "$1" | sed "s/['\\\\]/&&/g")"; }

mariadb_run() {
    set -- mariadbd --datadir=/data --port="$SERVICE_PORT" --skip-grant-tables
    if ! [ -e /data/ready ]; then
        for prefix in MYSQL MARIADB; do
            export "${prefix}_USER=$SERVICE_USER" "${prefix}_DATABASE=$SERVICE_DATABASE" \
                "${prefix}_PASSWORD=$SERVICE_PASSWORD" "${prefix}_ROOT_PASSWORD=$SERVICE_PASSWORD"
        done
        "$@" --skip-networking &
        until mariadb-admin ping >/dev/null 2>&1; do kill -0 $! && sleep 0.1 || exit; done
        # Scripts create users and grant rights, which needs the grant tables.
        # shellcheck disable=SC2016
        password=$(sql_text "$SERVICE_PASSWORD") database=$(printf %s "$SERVICE_DATABASE" | sed 's/`/``/g')
        mariadb <<SQL
FLUSH PRIVILEGES;
CREATE DATABASE IF NOT EXISTS \`$database\`;
ALTER USER root@localhost IDENTIFIED BY $password;
GRANT ALL ON *.* TO $(sql_text "$SERVICE_USER")@'%' IDENTIFIED BY $password;
SQL
        run_scripts mariadb --database="$SERVICE_DATABASE"
        kill $!
        wait $! || :
        touch /data/ready
    fi
    exec "$@"
}

verb=$1_$2
shift 2
"$verb" "$@"
