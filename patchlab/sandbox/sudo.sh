#!/bin/sh
# Stands in for sudo, apt-get, apt, apt-cache and apk. It has no privileges: it hands package names to the host,
# which checks them again. sandbox.sh has the other end of a request.
set -u

state=/patchlab
if [ -x /usr/bin/apt-get ]; then usual='apt-get install'; else usual='apk add'; fi

refuse() {
    printf 'patchlab: %s\n' "$*" >&2
    exit 1
}

only_installs() {
    refusal=$(cat $state/sudo-refusal 2>/dev/null)
    refuse "$1" "${refusal:-There is no root in this sandbox, but \`sudo $usual NAME...\` installs system packages.}"
}

real() {
    for path in "/usr/bin/$program" "/sbin/$program" "/usr/sbin/$program"; do
        if [ -x "$path" ]; then exec "$path" "$@"; fi
    done
    echo "$program: command not found. This image has \`sudo $usual\`." >&2
    exit 127
}

# Wait for the host to take the request in the folder $request.
hand_over() {
    ticks=0
    until [ -d "$request/taken" ]; do
        ln -sn "$request" "$results/asking" 2>/dev/null
        if [ -p $state/bell ]; then echo 1<>$state/bell; fi
        [ $((ticks += 1)) != 150 ] || echo "patchlab: Waiting for Patchlab, which any of its commands starts again." >&2
        [ $ticks -lt 900 ] ||
            refuse "Patchlab does not answer. Ask the user to run \`patchlab attach\` or \`patchlab shell\`, and try again."
        sleep 0.1
    done
}

# Each line of an answer starts with 1 or 2 for its stream, x for the exit code, or a if it was cut off.
print_answer() {
    line=
    while :; do
        if ! IFS= read -r piece; then
            line=$line$piece
            sleep 0.1
            continue
        fi
        line=$line$piece
        case $line in
            1*) [ "$quiet" -ge 2 ] || printf '%s\n' "${line#?}" ;;
            2*) printf '%s\n' "${line#?}" >&2 ;;
            x*) code=${line#?} && return ;;
            a*) return ;;
        esac
        line=
    done <"$request/answer"
}

# ask update, or ask install NAME...
ask() {
    [ ! -s $state/sudo-refusal ] || refuse "$(cat $state/sudo-refusal)"
    results=$state
    # shellcheck source=/dev/null
    . $state/settings
    code=
    trap 'rm -rf "${request-}"' EXIT
    trap 'exit 130' HUP INT TERM
    for _ in 1 2 3; do
        request=$(mktemp -d $state/request.XXXXXX) || exit 1
        echo "$*" >"$request/words"
        : >"$request/answer"
        hand_over
        print_answer
        rm -rf "$request"
        [ -z "$code" ] || return "$code"
    done
    refuse "The install was cut off. Try again."
}

# Searches run here, as the user, once the lists of packages have been fetched.
with_lists() {
    if ! [ -e /var/lib/patchlab-updated ] && ! [ -s $state/sudo-refusal ]; then (quiet=2 && ask update); fi
    real "$@"
}

manage() {
    verb='' names='' odd='' unknown='' quiet=0 skip='' pretend=''
    for word; do
        if [ -n "$skip" ]; then skip= && continue; fi
        case $program:$word in
            apk:-t | apk:--virtual | apt*:-o | apt*:--option) skip=yes ;;
            *:-s | *:--simulate | *:--dry-run | *:--just-print | *:--print-uris) pretend=yes ;;
            *:--quiet=[2-9] | *:-q=[2-9]) quiet=2 ;;
            *:--quiet | *:--quiet=* | *:-q=*) quiet=$((quiet + 1)) ;;
            *:--yes | *:--assume-yes | *:--force-yes | *:--allow-releaseinfo-change* | *:--fix-missing | *:--fix-broken) ;;
            *:--no-install-* | *:--install-recommends | *:--no-upgrade | *:--show-progress | *:-o?* | *:--option=*) ;;
            apk:--no-cache | apk:--update | apk:--update-cache | apk:-U | apk:--no-progress | apk:--virtual=*) ;;
            *:-*[!yqfmuV]*) unknown=$word ;;
            *:-*q*q*) quiet=2 ;;
            *:-*q*) quiet=$((quiet + 1)) ;;
            *:-?*) ;;
            *)
                if [ -z "$verb" ]; then verb=$word && continue; fi
                case $word in '' | [!A-Za-z0-9]* | *[!A-Za-z0-9+._-]* | *- | *.deb | *.apk) odd="'$word'" ;; esac
                names="$names $word"
                ;;
        esac
    done
    case $program:$verb in
        *:) real "$@" ;;
        apt-cache:* | *:search | *:show | *:list | *:policy | *:depends | *:rdepends | apk:info) with_lists "$@" ;;
    esac
    [ -z "$pretend" ] || with_lists "$@"
    case $program:$verb in
        apt*:install | apk:add)
            [ -z "$unknown" ] || only_installs "The option $unknown cannot be used: only package names reach the installer."
            [ -z "$odd" ] || only_installs "$odd is not a package name. Versions, files and patterns cannot be used."
            # shellcheck disable=SC2086
            ask install $names
            ;;
        *:update) ask update ;;
        *:clean | *:autoclean | *:dist-clean | *:autoremove | apk:cache) ;; # An install leaves nothing to clear away.
        *:help | *:version | *:check | *:moo) real "$@" ;;
        *) only_installs "\`$program $verb\` cannot be used here." ;;
    esac
}

# Set-up scripts hand files to the user, whose files they are already.
take_ownership() {
    owner=
    for word; do
        case $word in -*) continue ;; esac
        [ -z "$owner" ] || [ -w "$word" ] || ! [ -e "$word" ] || only_installs "sudo cannot run $program on $word."
        owner=given
    done
    exit 0
}

program=${0##*/}
if [ "$(id -u)" = 0 ] && [ "$(stat -c %u $state)" != 0 ]; then # `patchlab exec --root`
    if [ "$program" = sudo ] && ! [ -x /usr/bin/sudo ]; then exec env "$@"; fi
    real "$@"
fi

if [ "$program" = sudo ]; then
    while [ $# != 0 ]; do
        case $1 in
            -v | -nv | -k | -K | --validate) [ $# != 1 ] || exit 0 ;;
            -u | --user) [ "${2-}" = root ] || only_installs "sudo cannot run commands as another user." && shift ;;
            -- | --non-interactive | --preserve-env* | --set-home | --stdin | --user=root | env | /usr/bin/env) ;;
            -*[!nEHSk]*) only_installs "\`sudo $1\` cannot be used here." ;;
            -* | [A-Za-z_]*=*) ;;
            *) break ;;
        esac
        shift
    done
    program=${1-}
    program=${program##*/}
    case $program in
        apt-get | apt | apt-cache | apk) shift ;;
        true) exit 0 ;; # Scripts try this to see whether sudo needs a password.
        chown | chgrp) shift && take_ownership "$@" ;;
        chmod | mkdir)
            "$@" || only_installs "sudo runs $program only as your own user."
            exit
            ;;
        *)
            case $* in 'rm -'[rf][rf]' /var/lib/apt/lists'* | 'rm -'[rf][rf]' /var/cache/apk'*) exit 0 ;; esac
            only_installs "sudo does not run ${program:-a shell} here. Try without sudo, in a folder of your own."
            ;;
    esac
    if ! [ -e "$state/bin/$program" ]; then real; fi
fi
manage "$@"
