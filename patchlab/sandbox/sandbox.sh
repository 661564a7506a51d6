# shellcheck shell=sh
# Patchlab's part inside a sandbox. It needs only git and what BusyBox has, and runs as the tool's user.
# The host puts leftovers.sh in front of it. Lists hold one path to a line, quoted as git quotes them:
# BusyBox's sed cannot take NULs.
# shellcheck disable=SC2016,SC2154  # Inner shells expand some variables, and the host sets others.
set -eu

state=/patchlab
# shellcheck source=/dev/null
[ "$1" = login ] || . $state/settings
tool_path=$PATH
PATH=/usr/local/bin:/usr/bin:/bin:$PATH
index=$state/repo/index
objects=$state/repo/objects

isolated() {
    env -i PATH="$PATH" GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 GIT_LITERAL_PATHSPECS=1 "$@"
}

# Patchlab's own repository over the workspace, so that nothing depends on the tool's .git.
in_private() {
    isolated GIT_DIR=$state/repo GIT_WORK_TREE="$workspace" GIT_INDEX_FILE="$index" \
        GIT_OBJECT_DIRECTORY="$objects" GIT_ALTERNATE_OBJECT_DIRECTORIES=$state/repo/objects "$@"
}

private() { in_private git "$@"; }

# The tool's repository, which may be in any state at all.
public() {
    isolated GIT_DIR="$workspace/.git" GIT_WORK_TREE="$workspace" timeout 20 git -c core.hooksPath=/dev/null "$@"
}

nul_separated() {
    sed -e 's/^"\(.*\)"$/\1/' -e 's/\\\\/\\134/g; s/\\"/\\042/g; s/%/%%/g' | while IFS= read -r line; do
        # shellcheck disable=SC2059  # printf is what undoes the quoting.
        printf "./$line\\000"
    done
}

# A process takes a millisecond to start, and a round trip starts two hundred. So steps with no input are passed over.
has_lines() {
    for file; do [ ! -s "$file" ] || return 0; done
    return 1
}

set_baseline() {
    private commit-tree -m "Patchlab baseline" "$1" >$state/repo/HEAD.new
    mv $state/repo/HEAD.new $state/repo/HEAD
}

# start_at [PARENT]: the tool starts at the host's own commit if that has just these files, or else at one on top.
start_at() {
    if [ $# = 0 ] && [ -e $state/head ]; then
        cp $state/head $state/first-commit
    else
        # shellcheck disable=SC2046
        public commit-tree -m "Patchlab baseline" ${1:+-p "$1"} \
            $(sed 's/^/-p /' $state/head $state/parents 2>/dev/null) "$tree" >$state/first-commit.new || return
        mv $state/first-commit.new $state/first-commit
    fi
    cp $state/first-commit .git/PATCHLAB_START # The tool may delete $state.
    public update-ref HEAD "$(cat $state/first-commit)"
}

# Go from one tree to another, and print the tree that was reached. On the whole index, read-tree would look for
# every object, so it gets one with only the paths that differ.
change_files() {
    delta=$state/delta
    mkdir -p $delta
    private diff-tree -r "$1" "$2" >$delta/list &&
        part=$(one_side new '[0-7]* \([0-7]*\) [0-9a-f]* \([0-9a-f]*\)' && private write-tree) &&
        (one_side old '\([0-7]*\) [0-7]* \([0-9a-f]*\) [0-9a-f]*' && private read-tree --reset -u "$part") &&
        grep '^:[0-7]* 000000' $delta/list | cut -f2 >$delta/gone &&
        { [ ! -s $delta/gone ] || private update-index --force-remove --stdin <$delta/gone; } &&
        grep -v '^:[0-7]* 000000' $delta/list | cut -f2 | private update-index --add --replace --stdin &&
        private write-tree
    rm -r $delta
}

# one_side NAME PATTERN: go on with an index of the modes and ids that the pattern picks from that list.
one_side() {
    index=$delta/$1
    sed "s/^:$2 ./\\1 \\2/" "$delta/list" | private update-index --index-info
}

# Turn the spare checkout in the workspace into the tree $tree, and keep nothing else of it.
catch_up() {
    cached=$(cat $state/cached)
    [ "$(cat $state/cache/tree)" = "$cached" ]
    mv $state/cache/index $index
    # The first way touches only what differs. The second mends a checkout that somebody has meddled with.
    if ! { private diff-files --quiet && [ "$(change_files "$cached" "$tree")" = "$tree" ]; }; then
        private read-tree --reset -u "$tree"
    fi
    (cd $state/cache/objects && xargs -r rm -f <$state/stale)
    rm $state/stale
}

# Fill a spare checkout, and print its size. Its objects are loose, so that a sandbox can delete single ones.
fill() {
    renice -n 19 -p $$ >/dev/null 2>&1 || :
    tree=$(cat $state/unpacking)
    private read-tree --reset -u "$tree"
    mv $state/repo/objects/pack/*.pack $state/incoming
    rm $state/repo/objects/pack/*
    objects=$state/cache/objects
    mkdir -p $objects
    private unpack-objects -q <$state/incoming
    sleep 1 # Git reads again any file that is as new as the index.
    private update-index --refresh --index-version 4
    cp -p $index $state/cache/index
    echo "$tree" >$state/cache/tree
    du -sk . $state/cache
}

unpack() {
    read -r tree <$state/unpacking || :
    set_baseline "$tree"
    if [ "$mode" = rescue ]; then
        private read-tree "$tree"
        if [ -d $state/rescued/workspace ]; then
            cd / && chmod -R u+rwX "$workspace" && rm -rf "$workspace" && mv $state/rescued/workspace "$workspace"
            cd "$workspace"
        fi
        cp .git/PATCHLAB_START $state/first-commit 2>/dev/null || cp $state/repo/HEAD $state/first-commit
        return
    fi
    : >$state/since
    list_given >$state/given 2>/dev/null &
    if [ -e $state/cached ]; then catch_up; else private read-tree --reset -u "$tree"; fi
    mv $state/public .git
    cp -p $index .git/index
    start_at
    wait
    if [ -d $state/copies ]; then
        cp -pRP $state/copies/. .
        rm -rf $state/copies
    fi
    [ ! -d $state/kept ] || restore >/dev/null 2>&1
}

# After installing dependencies, leave only what is ignored, and note what that is.
clear_workspace() {
    private status --porcelain | cut -c4- | head -n 20 | tr '\n' ' ' | sed 's/^/Not kept, since git does not ignore them: /'
    private clean -ffdq
    private ls-files -z | xargs -0 -r rm -rf --
    rm -rf .git
    private status --porcelain=2 --untracked-files=all --ignored=matching | sed -n 's/^! //p' >$state/installed
    private ls-tree -r -d -z --name-only HEAD | xargs -0 -r rmdir -p -- 2>/dev/null || :
    find $state -mindepth 1 -maxdepth 1 ! -name installed -exec rm -rf {} +
}

# Keep the tool's login files as links into the volume that all its sandboxes share.
# A tool that saves by renaming puts a file in the link's place, and that file then goes to the volume.
share_logins() {
    eval "set -- $logins"
    # A sandbox with a writable mount has other user ids. Podman's folder around the volume keeps strangers out.
    [ -z "$logins" ] || chmod -R a+rwX /patchlab-login 2>/dev/null || :
    for path; do
        shared=/patchlab-login/${path##*/}
        if [ -L "$path" ]; then continue; fi
        # shellcheck disable=SC3013  # Both dash and BusyBox have -nt.
        if [ -f "$path" ] && ! [ "$shared" -nt "$path" ]; then
            { draft=$(mktemp "$shared.XXXXXX") && cp -p "$path" "$draft" && mv "$draft" "$shared"; } || continue
        fi
        mkdir -p "${path%/*}" && ln -s "$shared" "$path.link" && mv "$path.link" "$path"
    done
}

# Sort what differs from the baseline into $work/gone, changed and ignored.
survey() {
    entry='^1 .. [^ ]* [0-7]* [0-7]*'
    ids='[0-9a-f]* [0-9a-f]*'
    : >"$work/opened"
    list_worktrees >"$work/worktrees" 2>/dev/null
    while :; do
        private --no-optional-locks status --porcelain=2 --no-renames --untracked-files=all --ignored=matching \
            >"$work/status" 2>"$work/errors"
        sed -n -e "s/$entry 000000 $ids //p" -e "s/$entry 160000 $ids //p" "$work/status" >"$work/gone"
        # Git does not look into a repository that the tool made until the index has an entry inside it,
        # and does not mention one that has taken the place of a file. The tool's worktrees are kept apart.
        sed -n 's|^? \(.*\)/\("*\)$|\1\2|p' "$work/status" >"$work/folders"
        has_lines "$work/folders" "$work/gone" || break
        placeholder="100644 $(private hash-object -w --stdin </dev/null)"
        cat "$work/folders" "$work/gone" | nul_separated | work=$work xargs -0 -r sh -c 'for path; do
            if [ -L "$path" ] || ! [ -e "$path/.git" ]; then continue; fi
            cut -f2 "$work/worktrees" | grep -qxF "$PWD/${path#./}" || printf "%s\t%s/.patchlab-probe\0" "$0" "${path#./}"
        done' "$placeholder" >"$work/nested"
        if ! [ -s "$work/nested" ] || [ "$(cksum <"$work/nested")" = "$(cat "$work/opened")" ]; then break; fi
        cksum <"$work/nested" >"$work/opened"
        private update-index -z --add --replace --index-info <"$work/nested"
    done
    sed -n -e "s/^1 .[MT] [^ ]* [0-7]* [0-7]* 1[02]0[0-7]* $ids //p" -e '/\/"*$/!s/^? //p' "$work/status" >"$work/changed"
    sed -n 's/^! //p' "$work/status" >"$work/ignored"
    { [ ! -s "$work/ignored" ] || tracked_though_ignored 2>/dev/null || :; } >"$work/tracked"
    [ ! -s "$work/tracked" ] || cat "$work/tracked" >>"$work/changed"
}

# Name the limit that the changes are past, before any time is spent on hashing them.
excess() {
    if [ "$(cat "$work/changed" "$work/gone" | wc -l)" -gt "$most_files" ]; then
        echo files
        return
    fi
    nul_separated <"$work/changed" | xargs -0 -r stat -c %s 2>/dev/null | {
        total=0
        while read -r size; do total=$((total + size)); done
        if [ $total -gt "$most_bytes" ]; then echo bytes; fi
    }
}

hash_changes() {
    [ ! -s "$work/gone" ] || private update-index --force-remove --stdin <"$work/gone"
    if ! private update-index --add --remove --replace --stdin <"$work/changed" 2>"$work/errors"; then
        # A pipe or a socket has taken the place of a file. Anything else that is wrong fails again.
        nul_separated <"$work/changed" | xargs -0 -r sh -c 'find "$@" -prune ! -type f ! -type l -print0' - |
            private update-index -z --force-remove --stdin
        nul_separated <"$work/changed" | xargs -0 -r sh -c 'find "$@" -prune \( -type f -o -type l \) -print0' - |
            private update-index -z --add --remove --replace --stdin 2>"$work/errors"
    fi
    private write-tree
}

# If the tool's HEAD has left the commit that it started at, give three trees: that commit's, the one without the
# user's uncommitted work, and the one that the tool went back to. Among several sources, the last two are the same.
describe_departure() (
    start=$(cat $state/first-commit) && head=$(public rev-parse -q --verify HEAD) && [ "$head" != "$start" ] &&
        given=$(cat $state/head $state/parents || :) && [ -n "$given" ] || exit 0
    public merge-base --is-ancestor "$start" "$head" || [ $? != 1 ] || {
        # shellcheck disable=SC2086
        set -- $given
        fork=$(public merge-base "$start" "$head") || fork=$1
        [ $# = 1 ] || set -- "$fork"
        public rev-parse "$start^{tree}" "$1^{tree}" "$fork^{tree}" >"$out/departure"
        { cat "$out/departure" && echo "^$(private rev-parse 'HEAD^{tree}')"; } |
            borrowed pack-objects -q --revs --stdout >"$out/departure.pack"
    }
)

# Describe the workspace in the folder $out. The host already has the tree $known.
# A $passive look changes no file's mode, and fails instead.
collect() {
    export LC_ALL=C
    work=$out/work
    mkdir -p "$work/objects"
    cp -p $index "$work/index"
    index=$work/index
    objects=$work/objects
    [ -n "$unsaved" ] || saved_bytes=-1 # Only a lab's sandbox has leftovers.
    if [ "$saved_bytes" -ge 0 ]; then find_odd >"$out/odd" 2>/dev/null & fi
    survey
    if [ -s "$work/errors" ] && grep -q "Permission denied" "$work/errors"; then
        [ -n "${passive-}" ] || chmod -R u+rX . 2>/dev/null || :
        survey
        if grep "Permission denied" "$work/errors" >&2; then exit 1; fi
    fi
    [ ! -s "$work/errors" ] ||
        sed -n "s|^warning: could not open directory '\\(.\\{1,200\\}\\).*|\\1|p" "$work/errors" | tr '\n' '\0' >"$out/unreachable"
    excess >"$out/excess"
    if ! [ -s "$out/excess" ]; then
        [ -n "${passive-}" ] || nul_separated <"$work/changed" |
            xargs -0 -r sh -c 'find "$@" -prune -type f ! -perm -400 -exec chmod u+r {} +' - 2>/dev/null || :
        hash_changes >"$out/tree"
        read -r tree <"$out/tree"
        if [ "$known" = nothing ]; then
            printf '%s\n' "$tree" "$(private rev-parse 'HEAD^{tree}')" | private pack-objects -q --revs --stdout >"$out/pack"
        elif [ "$known" != "$tree" ]; then
            private diff-tree -r -t HEAD "$tree" >"$work/difference"
            { echo "$tree" && cut -d' ' -f4 "$work/difference"; } | sed '/^0*$/d' | private pack-objects -q --stdout >"$out/pack"
        fi
        describe_departure 2>/dev/null || :
        wait
        if [ "$saved_bytes" -ge 0 ]; then gather_leftovers 2>/dev/null; fi
    fi
    wait
    cp $state/ending $state/synced $state/not-restored "$out" 2>/dev/null || :
    rm -rf "$work"
}

end_processes() {
    echo "$1" >$state/ending
    kill -TERM -1 2>/dev/null || :
    # An interactive shell ignores that, but leaves when its terminal does.
    if [ -c /proc/1/fd/1 ]; then kill -HUP -1 2>/dev/null || :; fi
    sleep 5 || :
    kill -KILL -1 2>/dev/null || :
}

await() {
    while [ -e $state/unpacking ] || { [ -e $state/syncing ] && kill -0 "$(cat $state/syncing)"; } 2>/dev/null; do
        sleep 0.05
    done
    [ -d "$workspace" ] || mkdir -p "$workspace"
    cd "$workspace"
}

# Run the tool, and set $code. A shell heeds `podman stop` only while it waits for a command in the background.
run_tool() {
    # The shell would report a tool's death by a signal on the tool's own stderr.
    exec 3>&2 2>/dev/null 4<&0
    # A command in the background is deaf to Ctrl-C, unless env can mend that. BusyBox's cannot.
    if ! env --default-signal=INT true; then
        (PATH=$tool_path exec "$@" 2>&3 3>&- 4<&-)
        code=$?
        return
    fi
    env --default-signal=INT,QUIT PATH="$tool_path" "$@" <&4 2>&3 3>&- 4<&- &
    tool=$!
    trap 'woken=yes' INT QUIT
    trap 'woken=stop' USR2
    woken=yes
    while [ -n "$woken" ]; do
        if [ "$woken" = stop ]; then (trap '' HUP TERM && end_processes stopped) & fi
        woken=
        wait $tool
        status=$?
        # 127 can mean that an earlier round already had the tool's own code.
        if [ $status != 127 ] || [ "$code" = 0 ]; then code=$status; fi
    done
}

# /usr/local/bin has links to all these names. Those of another distribution's programs lead nowhere.
add_stand_in() {
    rm -rf "${state:?}/bin" $state/request.* "$results/asking"
    mkdir $state/bin
    for name in sudo apt-get apt apt-cache apk; do
        if [ $name = sudo ] || [ -x /usr/bin/$name ] || [ -x /sbin/$name ]; then ln $state/sudo.sh $state/bin/$name; fi
    done
}

# The container's main process. The host says what each start is for; one that it did not ask for only waits.
verb_main() {
    trap : INT QUIT
    read -r mode <$state/mode || :
    echo idle >$state/mode
    rm -rf "$results"/out "$results"/out.* $state/out.* $state/ending $state/syncing
    if ! [ -r "$workspace" ] || ! [ -x "$workspace" ]; then mkdir -p "$workspace" && chmod u+rx "$workspace"; fi
    cd "$workspace"
    if [ "$mode" != collect ] && [ -e /patchlab-gateway/relays ]; then sh /patchlab-gateway/relay.sh & fi
    if [ "$mode" != collect ] && [ -e $state/sudo-refusal ]; then add_stand_in || :; fi
    if [ -e $state/unpacking ]; then
        [ "$mode" != collect ] || exit 125
        if [ "$mode" = fill ]; then
            fill
            exit
        fi
        unpack
        rm $state/unpacking
    fi
    wait
    set +e
    share_logins
    if [ -n "$logins" ]; then (trap '' HUP TERM && while sleep 0.1; do share_logins; done) 2>/dev/null & fi
    # The host removes this once the services answer.
    waited=0
    while [ -e $state/waiting ] && [ "$mode" = launch ] && [ $((waited += 1)) -lt 1200 ]; do sleep 0.1; done
    if [ "$timeout" != 0 ]; then (trap '' HUP TERM && sleep "$timeout" && end_processes timeout) & fi
    code=0
    case $mode in
        launch | install)
            # shellcheck source=/dev/null
            . $state/environment.sh
            run_tool "$@"
            ;;
        idle)
            trap 'echo stopped >$state/ending' TERM USR2
            until [ -e $state/ending ]; do sleep 3600 & wait $!; done 2>/dev/null
            ;;
    esac
    kill -KILL -1 2>/dev/null
    # Describing the work can take long. Writing to a pipe that the tool has left there would never end.
    if [ "$mode" = launch ] && { [ -f "$results/activity" ] || ! [ -e "$results/activity" ]; }; then
        echo ended >>"$results/activity"
    fi 2>/dev/null
    share_logins
    if [ "$mode" = install ]; then
        set -e
        clear_workspace
        exit $((code == 0 ? 0 : 90))
    fi
    if [ -e $state/ending ] && [ "$(cat $state/ending)" = timeout ]; then code=124; fi
    # Podman notices only some of these kills, and none under hybrid cgroups.
    if [ $code != 0 ] && ! [ -e $state/ending ] &&
        grep -qs '^oom_kill [1-9]' /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; then
        echo out_of_memory >$state/ending
    fi
    out=$results/out.new
    (
        set -e
        rm -f $state/syncing
        await
        collect
        [ "$mode" != launch ] || echo $code >"$out/code"
        mv "$out" "$results/out"
    ) >/dev/null 2>$state/errors
    exit $code
}

# peek SETTINGS: collect while the tool runs on, as a tar stream.
verb_peek() {
    eval "$1"
    artifacts=
    await
    out=$state/out.$$
    trap 'rm -rf "$out"' EXIT
    collect >&2
    tar -C $state -cf - out.$$
}

# sync FROM TO TOKEN: change the files from one tree to another, unless they have been edited meanwhile.
verb_sync() {
    await
    echo $$ >$state/syncing
    trap 'rm -f $state/syncing' EXIT
    cp -p $index $state/index.sync
    index=$state/index.sync
    private read-tree --reset "$1"
    private update-index -q --refresh || :
    private read-tree -m -u "$1" "$2"
    echo "$3" >$state/synced
    mv $index $state/repo/index
    set_baseline "$2"
    # Keep the host's changes out of the tool's own `git diff`, if its repository is in a state to allow it.
    private diff-tree -r -z --name-only "$1" "$2" >$state/synced-paths
    {
        public update-index -z --add --remove --replace --stdin <$state/synced-paths &&
            public commit --quiet --only -m "Patchlab sync" --pathspec-from-file=$state/synced-paths --pathspec-file-nul
    } >/dev/null 2>&1 || :
}

# login FILES COMMAND...: succeed if the command leaves a login behind.
verb_login() {
    logins=$1
    shift
    cd
    share_logins
    (PATH=$tool_path exec "$@")
    share_logins
    [ -n "$(find /patchlab-login -type f -size +0)" ]
}

# Wait for a request from sudo.sh, and print its words. Then pass on the host's answer.
verb_request() {
    [ -p $state/bell ] || mkfifo $state/bell
    exec 3<>$state/bell
    until [ -L "$results/asking" ]; do read -r _ <&3; done
    # Several commands may be listening, and the one that has started this may have gone.
    echo asked
    read -r _
    request=$(readlink "$results/asking")
    rm -f "$results/asking"
    mkdir "$request/taken"
    exec 4>>"$request/answer"
    trap 'printf "\na\n" >&4' EXIT
    cat "$request/words"
    cat >&4
}

verb_await() { await; }

verb_stop() { end_processes stopped; }

verb=$1
shift
"verb_$verb" "$@"
