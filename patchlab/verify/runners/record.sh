#!/bin/sh
# A command may start any number of runners, so each run of one gets a folder for its results.
#   record.sh begin WORD...        make and print the folder; the words and variables tell this run from the others
#   record.sh end FOLDER STATUS    note how it ended, and exit as the runner should
#   record.sh built [FIND_TEST...] list the results that Maven and Gradle have written among the project's files
action=$1
shift
case $action in
    begin)
        mkdir -p "$PATCHLAB_RESULTS"
        number=10001
        until mkdir "$PATCHLAB_RESULTS/$number.run" 2>/dev/null; do
            [ -e "$PATCHLAB_RESULTS/$number.run" ] || exit
            number=$((number + 1))
        done
        folder=$(pwd -P)
        { printf '%s\n' "${folder#"$PATCHLAB_WORKSPACE"}" "$*" "$@"; env | sort; } >"$PATCHLAB_RESULTS/$number.run/begun"
        echo "$PATCHLAB_RESULTS/$number.run"
        ;;
    end)
        echo "$2" >"$1/status"
        # Once its failures are on record, a run need not keep `a && b` from reaching b.
        failure='<(failure|error)[ />]|"status": ?"failed"|"Action":"fail"|^FAIL|^failed'
        if [ -n "${PATCHLAB_KEEP_GOING-}" ] && grep -qsE "$failure" "$1"/*.*; then exit 0; fi
        exit "$2"
        ;;
    built)
        find "$PATCHLAB_WORKSPACE" -type f -name 'TEST-*.xml' "$@" \
            \( -path '*/surefire-reports/*' -o -path '*/failsafe-reports/*' -o -path '*/test-results/*/*' \) | sort
        ;;
esac
