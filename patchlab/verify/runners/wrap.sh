#!/bin/sh
# wrap.sh KIND PROGRAM ARGUMENT...: run a program so that, if it runs tests, it writes their results.
here=${0%/*} kind=$1 program=$2
shift 2

begin() { run=$(sh "$here/record.sh" begin "$kind" "$@") || exit; }
end() { exec sh "$here/record.sh" end "$run" "$1"; }
# Cargo runs its programs one at a time, and they may share a name.
next_log() { echo "$PATCHLAB_RUN/$1.$((10000 + $(find "$PATCHLAB_RUN" -type f | wc -l))).libtest"; }

# Each of these returns if the arguments ask for no tests.
wrap_go() {
    words=$* folder='' testing=''
    # -C may stand before or after `test`, and must be the first flag.
    while :; do
        case $testing:${1-} in
            *:-C | *:--C) [ $# -gt 1 ] || return; folder=$2; shift ;;
            *:-C=* | *:--C=*) folder=${1#*=} ;;
            :test) testing=yes ;;
            *) break ;;
        esac
        shift
    done
    [ -n "$testing" ] || return
    begin "$words" "$@"
    PATCHLAB_RUNNER=go "$program" test ${folder:+-C "$folder"} -json -count=1 "$@" >"$run/results.go"
    end $?
}

wrap_cargo() {
    words=$* place=before last=''
    for word; do
        shift
        [ "$place$word" = after--no-fail-fast ] || set -- "$@" "$word"
        case $place:$last:$word in
            after:* | *:--config:* | *:--color:* | *:-[CZ]:* | *:*:[+-]*) ;;
            *:*:test | *:*:t)
                place=after
                set -- "$@" --no-fail-fast --config "target.'cfg(all())'.runner = ['sh', '$here/wrap.sh', 'libtest']"
                ;;
            *) return ;;
        esac
        last=$word
    done
    [ $place = after ] || return
    begin "$words"
    [ ! -e "$here/bin/rustdoc" ] || export RUSTDOC="${RUSTDOC:-$here/bin/rustdoc}"
    PATCHLAB_RUN=$run "$program" "$@"
    end $?
}

wrap_libtest() {
    # A program without Rust's own harness would not know the flag.
    grep -qa -e 'Write logs to the specified file' "$program" || return
    name=${program##*/}
    PATCHLAB_RUNNER=cargo exec "$program" --logfile "$(next_log "${name%-*}")" "$@"
}

# Doctests are named by file and line, which any patch may change. So a crate's count as one test.
wrap_rustdoc() {
    case "${PATCHLAB_RUN:+cargo} $* " in cargo*" --test "*) ;; *) return ;; esac
    log=$(next_log "${CARGO_CRATE_NAME:-crate}")
    PATCHLAB_RUNNER=cargo "$program" "$@" --test-args "--logfile=$log"
    status=$?
    if [ $status != 0 ]; then
        echo 'failed doctests' >"$log"
    elif grep -qs ^ok "$log"; then
        echo 'ok doctests' >"$log"
    fi
    exit $status
}

wrap_node() {
    # Package scripts often set this variable anew.
    case ${NODE_OPTIONS-} in *"$here/node.cjs"*) ;; *) export NODE_OPTIONS="${NODE_OPTIONS-} --require=$here/node.cjs" ;; esac
    case "$* " in "--test "* | -*" --test "*) ;; *) return ;; esac
    begin "$@"
    # Reporters and destinations go in pairs, so one that the project names without a destination needs one.
    own=$(printf '%s\n' "$@" | grep -cE '^--test-reporter(=|$)')
    placed=$(printf '%s\n' "$@" | grep -c '^--test-reporter-destination')
    [ "$own" != 0 ] || set -- --test-reporter=spec "$@"
    [ "$placed" != 0 ] || set -- --test-reporter-destination=stdout "$@"
    PATCHLAB_RUNNER=node "$program" --test-reporter="$here/node-test.cjs" \
        --test-reporter-destination="$run/results.jest" "$@"
    end $?
}

wrap_mvn() {
    begin "$@"
    # The suffix tells this run's reports from those of one beside it. Without --fail-at-end, the modules after one
    # with a failing test would not be tested.
    suffix=patchlab-${run##*/} number=10000
    PATCHLAB_RUNNER=mvn "$program" --batch-mode --fail-at-end "-Dsurefire.reportNameSuffix=$suffix" "$@"
    status=$?
    sh "$here/record.sh" built -newer "$run/begun" \( -name "*-$suffix.xml" -o ! -name '*-patchlab-*' \) |
        while IFS= read -r file; do
            number=$((number + 1))
            sed "s/($suffix)//g" "$file" >"$run/$number.xml"
            printf '%s\n' "$file" >>"$here/taken"
        done
    end $status
}

[ -n "${PATCHLAB_RUNNER-}" ] || [ -z "${PATCHLAB_RESULTS-}" ] || "wrap_$kind" "$@"
exec "$program" "$@"
