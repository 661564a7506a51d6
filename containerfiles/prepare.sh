#!/bin/sh
# Turns a base image into one that can hold a sandbox. Runs as root, at build.
set -eu

has() { command -v "$1" >/dev/null; }

# system FAMILY USER HOME: add the user's authorities, git and the user.
system() {
    trust_authorities
    if [ "$1" != prebuilt ] && ! { has git && has update-ca-certificates; }; then
        packages git ca-certificates
    fi
    for program in git tar find xargs; do
        has $program || { echo "The image has no $program, which every sandbox needs." >&2; exit 1; }
    done
    id "$2" >/dev/null 2>&1 && return
    case $1 in
        debian) useradd --no-log-init --home-dir "$3" --create-home --shell /bin/bash "$2" ;;
        alpine) adduser -D -h "$3" "$2" ;;
        *) echo "The prebuilt image has no user '$2'." >&2; exit 1 ;;
    esac
}

trust_authorities() {
    [ -s /opt/patchlab/authorities.pem ] || return 0
    mkdir -p /etc/ssl/certs /usr/local/share/ca-certificates
    # The first serves from now on; the second outlives update-ca-certificates, which takes one to a file.
    cat /opt/patchlab/authorities.pem >>/etc/ssl/certs/ca-certificates.crt
    number=0
    while IFS= read -r line; do
        case $line in -----BEGIN*) number=$((number + 1)) ;; esac
        printf '%s\n' "$line" >>"/usr/local/share/ca-certificates/patchlab-$number.crt"
    done </opt/patchlab/authorities.pem
}

# packages NAME...: install system packages.
packages() {
    if has apt-get; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
        rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
    else
        apk add --no-cache "$@"
    fi
}

# home USER HOME FOLDER...: make the folders, and give the user all that root has put in the home.
home() {
    user=$1
    shift
    mkdir -p "$@"
    find "$1" ! -user "$user" -exec chown -h "$user:$(id -g "$user")" {} +
}

"$@"
