#!/bin/sh
# Runs the checks that the host asks for on stdin, once it has said "ready". A request is the line
# "NUMBER SECONDS AFRESH SHARED SIZE", where AFRESH and SHARED are 0 or 1, and the bytes for patchlab_selection.py.
# It answers with "file SIZE NAME" and the bytes for the output and every file of results (see record.sh), and then
# "end EXIT_CODE KILLS MILLISECONDS".
here=/patchlab/runners
exec 3>&1 >&2
# shellcheck source=/dev/null
. /patchlab/environment.sh

# Each runner is set up through the environment, so that it does not matter what script or make rule starts it.
export CI=true PATCHLAB_RESULTS=/patchlab/results
export PYTHONPATH="$here/python${PYTHONPATH:+:$PYTHONPATH}"
export PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} --junitxml=$PATCHLAB_RESULTS/pytest.xml -o junit_family=xunit1 \
--continue-on-collection-errors --maxfail=0"
export NODE_OPTIONS="${NODE_OPTIONS-} --require=$here/node.cjs"
export PHP_INI_SCAN_DIR="${PHP_INI_SCAN_DIR-}:$here"
mkdir -p $here/bin
for program in go cargo rustdoc node mvn; do
    real=$(command -v $program) || continue
    printf '#!/bin/sh\nexec sh %s/wrap.sh %s "%s" "$@"\n' $here $program "$real" >$here/bin/$program
    chmod +x $here/bin/$program
done

# A command may set PYTHONPATH anew, so the hook also goes into each Python that lets itself be written to.
hook_pythons() (
    IFS=:
    for bin in $PATH "$PWD"/.venv/bin "$PWD"/venv/bin "$PWD"/*/.venv/bin; do
        for python in "$bin"/python3.[0-9] "$bin"/python3.[0-9][0-9]; do
            [ ! -x "$python" ] || mkdir -p "$HOME/.local/lib/${python##*/}/site-packages"
        done
        for site in "${bin%/*}"/lib/python3*/site-packages "$HOME"/.local/lib/python3*/site-packages; do
            [ -w "$site" ] || continue
            printf '%s\n' $here/python 'import sys; sys.version_info < (3, 7) or __import__("patchlab_runners")' \
                >"$site/patchlab.pth"
        done
    done 2>/dev/null
)

kills() { cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control 2>/dev/null | sed -n 's/^oom_kill //p'; }

centiseconds() { sed 's/ .*//; s/\.//' /proc/uptime; }

send() {
    size=$(wc -c <"$1")
    case $1 in "$PATCHLAB_RESULTS"/*.run/*) name=${1#"$PATCHLAB_RESULTS"/} ;; *) name=${1##*/} ;; esac
    echo "file $size $(printf %s "$name" | tr -c 'A-Za-z0-9./_-' _)"
    cat "$1" /dev/zero | head -c "$size"
}

built_results() {
    [ -e $here/bin/mvn ] || command -v java >/dev/null || return 0
    sh $here/record.sh built
}

check() {
    # timeout leads a process group, so whatever the check leaves running can be ended.
    # shellcheck disable=SC2016
    PATH=$here/bin:$PATH sh -c 'echo $$ >$0/group; exec timeout -s KILL "$2" sh $0/check-"$1"' $here "$1" "$2"
    echo $? >$here/exit-code
    kill -KILL "-$(cat $here/group)" 2>/dev/null
}

# Each sandbox's limit is most of the machine's memory. So checks that run at once end before the machine has none left.
guard_memory() {
    while sleep 0.2 && { read -r _ total _ && read -r _ && read -r _ available _; } </proc/meminfo; do
        if [ $((available * 10)) -lt "$total" ] && [ -e $here/group ]; then
            echo >$here/crowded
            kill -KILL "-$(cat $here/group)"
        fi
    done
}

private_git() {
    env -i PATH="/usr/local/bin:/usr/bin:/bin:$PATH" GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 \
        GIT_DIR=/patchlab/repo GIT_WORK_TREE="$PWD" git "$@"
}

# What the tree does not hold, ignored or not. BusyBox's grep cannot take NULs, so \001 stands for a name's newline.
untracked() { private_git ls-files -z --others --directory | tr '\n\0' '\001\n'; }

is_compilers_cache() {
    case /$1 in
        */__pycache__/ | */.gradle/ | */.mypy_cache/ | */.ccache/ | *.pyc | *.o | *.tsbuildinfo) ;;
        */target/) [ -e "$1../Cargo.toml" ] || [ -e "$1../pom.xml" ] ;;
        */build/) [ -e "$1../build.gradle" ] || [ -e "$1../build.gradle.kts" ] || [ -e "$1CMakeCache.txt" ] ;;
        *) false ;;
    esac
}

# Put the workspace back as a check first found it, and name what was removed, other than the runners' own files.
reset_workspace() {
    private_git read-tree --reset -u HEAD
    untracked | LC_ALL=C grep -vxFf "$here/found-$1" | while IFS= read -r path; do
        is_compilers_cache "$path" || printf './%s\n' "$path"
    done >$here/made
    tr '\001\n' '\n\0' <$here/made | xargs -0 -r sh -c 'rm -rf "$@" || { chmod -R u+rwX "$@"; rm -rf "$@"; }' - 2>/dev/null
    grep -vE '/(\.pytest_cache/|\.hypothesis/|\.benchmarks/|\.coverage[^/]*|coverage[^/]*/?|htmlcov/|\.nyc_output/|\.phpunit[^/]*/?)$' $here/made
}

cd "$1" || exit
sh /patchlab/sandbox.sh await
PATCHLAB_WORKSPACE=$(pwd -P)
export PATCHLAB_WORKSPACE
hook_pythons
echo ready >&3
while read -r number seconds afresh shared size; do
    rm -f $here/selection $here/group $here/crowded
    [ "$size" = 0 ] || head -c "$size" >$here/selection
    if [ -d /patchlab/repo ] && ! [ -e "$here/found-$number" ]; then { echo /; untracked; } >"$here/found-$number"; fi
    if [ "$afresh" = 1 ]; then reset_workspace "$number"; fi </dev/null | tail -n 1 >$here/cleared
    rm -rf $PATCHLAB_RESULTS $here/exit-code
    mkdir $PATCHLAB_RESULTS
    echo none >$here/taken
    built_results | while IFS= read -r file; do rm -f "$file"; done
    guard=
    if [ "$shared" = 1 ]; then
        guard_memory </dev/null >/dev/null 2>&1 3>&- &
        guard=$!
    fi
    kills=$(kills) started=$(centiseconds)
    check "$number" "$seconds" </dev/null 2>&1 3>&- | tail -c 65536 >$here/output
    [ -z "$guard" ] || kill "$guard" 2>/dev/null
    ended=$(centiseconds) kills_now=$(kills) code=$(cat $here/exit-code || echo 137)
    {
        send $here/output
        [ ! -s $here/cleared ] || send $here/cleared
        [ ! -s $here/crowded ] || send $here/crowded
        {
            find $PATCHLAB_RESULTS -type f \( -name '*.xml' -o -name '*.jest' -o -name '*.go' -o -name '*.libtest' \
                -o -path '*.run/begun' -o -path '*.run/status' -o -path '*.run/left-out' -o -path '*.run/unaffected' \) \
                | sort
            built_results | grep -vxFf $here/taken
        } | while IFS= read -r file; do
            # A runner that opens its file and then crashes has reported nothing.
            if [ -s "$file" ] || [ "$(cat "${file%/*}/status" 2>/dev/null || echo "$code")" = 0 ]; then send "$file"; fi
        done
        echo "end $code $((${kills_now:-0} - ${kills:-0})) $(((ended - started) * 10))"
    } >&3
done
# The host has gone.
sh /patchlab/sandbox.sh stop
