# shellcheck shell=sh
# Installs system packages, as root, in a container that the tool cannot reach. Only `unpack` runs in its sandbox.
set -eu

work=/var/cache/patchlab
stamp=/var/lib/patchlab-updated
export DEBIAN_FRONTEND=noninteractive LANG=C.UTF-8 HOME=/root APT_CONFIG=$work/apt.conf

has_apt() { [ -x /usr/bin/apt-get ]; }

# Without Pattern-Only, apt would take a name with a dot or a plus for a regular expression.
apt() {
    # shellcheck disable=SC2086
    apt-get --yes --quiet -o APT::Cmd::Pattern-Only=true -o Dpkg::Use-Pty=false -o Acquire::GzipIndexes=true \
        -o Dir::Cache::pkgcache=pkgcache.bin -o Dir::Cache::srcpkgcache= ${proxy-} "$@"
}

# The host gives the proxy's variables on stdin, since they may hold a password.
online() {
    set -a
    eval "$(cat)"
    set +a
    # An image's own proxy could not be reached from behind a gateway.
    if [ -e /patchlab-gateway/relays ]; then
        proxy="-o Acquire::http::Proxy=${http_proxy-} -o Acquire::https::Proxy=${http_proxy-}"
    fi
}

# Put aside the folders where the image's user may have left files, and list the packages that are not installed.
verb_begin() {
    mkdir -p $work/archives/partial
    echo "Dir::Cache \"$work\";" >$APT_CONFIG
    echo $(($(date +%s) - 1)) >$work/since
    for folder in /tmp /var/tmp; do
        if [ -e $folder ]; then mv $folder $folder.aside && mkdir -m 1777 $folder; fi
    done
    if [ -e /patchlab-gateway/relays ]; then sh /patchlab-gateway/relay.sh; fi
    for name; do
        if has_apt; then
            dpkg-query --show --showformat='${Status}\n' "$name" 2>/dev/null | grep -q ' installed$' || echo "$name"
        else
            apk info --installed "$name" >/dev/null || echo "$name"
        fi
    done
}

verb_update() {
    online
    if has_apt; then apt -o APT::Update::Error-Mode=any update; else mkdir -p /var/cache/apk && apk update; fi
    touch $stamp
}

verb_refresh() { [ -n "$(find $stamp -mmin -60 2>/dev/null)" ] || verb_update >/dev/null; }

add() {
    if has_apt; then
        apt install --no-install-recommends --no-remove -o Dpkg::Options::=--force-confold,unsafe-io "$@"
    else
        apk add "$@"
    fi
}

# Print those that can be installed, together with the ones before them.
verb_available() {
    found=
    for name; do
        # shellcheck disable=SC2086
        if add --simulate -- $found "$name" >/dev/null 2>&1; then found="$found $name" && echo "$name"; fi
    done
}

# apk cannot download first, so it installs here.
verb_download() {
    online
    has_apt || exec apk add -- "$@"
    add --download-only -- "$@"
}

verb_install() {
    has_apt || return 0
    online
    if ! [ -e /usr/sbin/policy-rc.d ]; then # No package starts its daemon.
        printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
        chmod 755 /usr/sbin/policy-rc.d
        trap 'rm /usr/sbin/policy-rc.d' EXIT
    fi
    add --quiet -- "$@" # Twice quiet, apt does not repeat what it printed above.
}

# Set $theirs to find's test for what the user $1 could change.
writable_by() {
    theirs='! -type l -perm -002'
    [ "$(id -u "$1")" != 0 ] || return 0
    theirs="$theirs -o -user $(id -u "$1")"
    for group in $(id -G "$1"); do theirs="$theirs -o ! -type l -group $group -perm -020"; done
}

# finish USER [pack]: tidy up, and print all that has changed as a tar stream.
verb_finish() {
    since=$(cat $work/since)
    rm -rf $work
    for folder in /tmp /var/tmp; do
        if [ -e $folder.aside ]; then rm -rf $folder && mv $folder.aside $folder; fi
    done
    [ -n "${2-}" ] || return 0
    writable_by "$1"
    # shellcheck disable=SC2086,SC2046
    find . -xdev -mindepth 1 \( \( $theirs \) -prune -o -name '*' \) \( -type f -o -type d -o -type l \) \
        -exec stat -c '%Z %n' {} + | awk -v since="$since" '$1 >= since' | cut -d' ' -f2- |
        tar -cf - --no-recursion --numeric-owner $(if has_apt; then echo --no-unquote; fi) -T -
}

# unpack USER: the sandbox's user could put a link in root's way wherever it can write, so those places are left out.
verb_unpack() {
    writable_by "$1"
    # shellcheck disable=SC2086
    find . -xdev -mindepth 1 \( $theirs \) -prune -print >/etc/patchlab-left-out
    awk '$2 != "/" { print "." $2 }' /proc/mounts >>/etc/patchlab-left-out
    trap 'rm /etc/patchlab-left-out' EXIT
    tar -xpf - --numeric-owner -X /etc/patchlab-left-out
}

# Make the stand-in root's own, before root runs a command that may be one of its names.
verb_own_stand_in() {
    script=$(cat)
    for name in sudo apt-get apt apt-cache apk; do
        path=/usr/local/bin/$name
        if [ "$(readlink $path)" = /patchlab/bin/$name ]; then
            rm $path
            if [ $name = sudo ] || [ -x /usr/bin/$name ] || [ -x /sbin/$name ]; then
                printf '%s\n' "$script" >$path && chmod 755 $path
            fi
        fi
    done
}

verb=$1
shift
"verb_$verb" "$@"
