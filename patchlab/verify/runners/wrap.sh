#!/bin/sh
# wrap.sh KIND PROGRAM ARGUMENT...: run a program so that, if it runs tests, it writes their results.
kind=$1 program=$2
shift 2
# A number that keeps the files in the order in which they were begun.
next() { printf %04d "$(find "$PATCHLAB_RESULTS" -type f | wc -l)"; }

[ -z "${PATCHLAB_RUNNER-}" ] || exec "$program" "$@"
case "$kind $* " in
    "go test "*)
        shift
        PATCHLAB_RUNNER=go exec "$program" test -json -count=1 "$@" >"$PATCHLAB_RESULTS/$(next).go"
        ;;
    "cargo test "*)
        shift
        case " $* " in *" --no-fail-fast "*) ;; *) set -- --no-fail-fast "$@" ;; esac
        exec "$program" test --config "target.'cfg(all())'.runner = ['sh', '$0', 'libtest']" "$@"
        ;;
    "libtest "*)
        # A program without Rust's own harness would not know the flag.
        grep -qa -e 'Write logs to the specified file' "$program" || exec "$program" "$@"
        name=${program##*/}
        PATCHLAB_RUNNER=cargo exec "$program" --logfile "$PATCHLAB_RESULTS/${name%-*}.$(next).libtest" "$@"
        ;;
    "node --test "* | "node -"*" --test "*)
        # Reporters and destinations go in pairs, so one that the project names without a destination needs one.
        own=$(printf '%s\n' "$@" | grep -cE '^--test-reporter(=|$)')
        placed=$(printf '%s\n' "$@" | grep -c '^--test-reporter-destination')
        [ "$own" != 0 ] || set -- --test-reporter=spec "$@"
        [ "$placed" != 0 ] || set -- --test-reporter-destination=stdout "$@"
        PATCHLAB_RUNNER=node exec "$program" --test-reporter="${0%/*}/node-test.cjs" \
            --test-reporter-destination="$PATCHLAB_RESULTS/$(next).jest" "$@"
        ;;
    "mvn "*)
        # Otherwise the modules after one with a failing test would not be tested.
        exec "$program" --batch-mode --fail-at-end "$@"
        ;;
esac
exec "$program" "$@"
