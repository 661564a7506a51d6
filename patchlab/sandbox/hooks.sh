# shellcheck shell=sh
# hooks.sh EVENT ARGUMENTS...: git calls this for every hook, at the top of its working tree, inside a sandbox.
# It runs the hooks of each repository that labs/git_hooks.py lists, and then the tool's own in .git/hooks.
# shellcheck disable=SC2016,SC2030,SC2031  # Node expands some variables, and subshells keep theirs to themselves.
set -eu

here=/patchlab/hooks
husky_line='^[[:space:]]*(\.|source) .*/husky\.sh.*'
event=$1
shift
root=$(pwd -P)
common=$(cd "$(git rev-parse --git-common-dir)" && pwd -P)
installed=$common/hooks/$event

# A folder that the tool has chosen takes the place of all this, as it would anywhere.
if chosen=$(git config --local --no-includes --path core.hooksPath) && [ "$chosen" != $here ]; then
    [ -x "$chosen/$event" ] || exit 0
    exec "$chosen/$event" "$@"
fi

input=
case $event in pre-push | post-rewrite | reference-transaction) input=$(cat) ;; esac

with_input() { { [ -z "$input" ] || printf '%s\n' "$input"; } | "$@"; }

# run_script FILE FLAGS ARGUMENTS...: it may lack its mode and its #! line, have CRLF, and load Husky's ignored `_`.
run_script() {
    file=$1 flags=$2
    shift 2
    interpreter=$(tr -d '\r' <"$file" | sed -n '1s/^#! *//p')
    case "$interpreter " in
        " " | *[/\ ]"sh "* | *[/\ ]"bash "*) ;;
        *)
            $interpreter "$file" "$@"
            return
            ;;
    esac
    text=$(tr -d '\r' <"$file" | sed -E "s,$husky_line,:,")
    # shellcheck disable=SC2086
    if [ "$text" = "$(cat "$file")" ]; then
        ${interpreter:-sh} $flags "$file" "$@"
    else
        ${interpreter:-sh} $flags -c "$text" "$file" "$@"
    fi
}

run_executable() {
    file=$1
    shift
    if grep -qE "$husky_line" "$file"; then # Husky 5 to 8, in a folder of another name.
        run_script "$file" -e "$@"
    elif head -n 1 "$file" | grep -q "^#!.*$(printf '\r')"; then
        run_script "$file" "" "$@"
    else
        "$file" "$@"
    fi
}

# Set $program to the manager's, or say once for each commit that there is none.
find_program() {
    program=$(PATH=$PWD/node_modules/.bin:$PATH:$PWD/.venv/bin command -v "$kind") && return
    [ "$event" != pre-commit ] ||
        printf 'patchlab: %s is not installed here, so the hooks in %s did not run.\n' "$kind" "${top:+$top/}$path" >&2
    return 1
}

simple_git_hooks_command() {
    node -e '
        const [file, event] = process.argv.slice(1);
        const load = async (name) => {
            const path = require("path").resolve(name);
            return path.endsWith(".json") ? require(path) : (await import(require("url").pathToFileURL(path))).default;
        };
        load(file)
            .then((found) => (file === "package.json" ? found["simple-git-hooks"] : found))
            .then((found) => (typeof found === "string" ? load(found) : found))
            .then((found) => process.stdout.write(found?.[event] ?? ""));
    ' "$path" "$event"
}

has_hook() {
    case $kind in
        folder) [ -f "$path/$event" ] && [ -x "$path/$event" ] ;;
        husky) [ -f "$path/$event" ] && [ "${HUSKY-}" != 0 ] ;;
        *) manager_has_hook ;;
    esac
}

manager_has_hook() {
    case $event in reference-transaction | post-index-change) return 1 ;; esac
    [ -f "$path" ] || return 1
    # The tool may have had the manager install this very hook.
    if [ -z "$top" ] && [ -x "$installed" ] &&
        grep -qE 'call_lefthook|SKIP_SIMPLE_GIT_HOOKS|hook-impl' "$installed"; then return 1; fi
    find_program || return 1
    case $kind in
        lefthook) [ "${LEFTHOOK-}" != 0 ] && grep -qE "$event|extends|remotes" "$path" ;;
        pre-commit) [ "$event" = pre-commit ] || grep -qE "^[^#]*(^|[^a-z-])$event" "$path" ;;
        *)
            [ "${SKIP_SIMPLE_GIT_HOOKS-}" != 1 ] || return 1
            command=$(simple_git_hooks_command) || exit
            [ -n "$command" ]
            ;;
    esac
}

run_hook() {
    [ "$kind" = folder ] || PATH=$PWD/node_modules/.bin:$PATH
    case $kind in
        folder) run_executable "./$path/$event" "$@" ;;
        husky) run_script "./$path/$event" -e "$@" ;;
        lefthook) "$program" run --no-auto-install "$event" "$@" ;;
        pre-commit) "$program" hook-impl --config="$path" --hook-type="$event" --hook-dir=$here -- "$@" ;;
        *) sh -c "$command" "$event" "$@" ;;
    esac
}

empty_tree() { git mktree </dev/null; }

# part_of TREE: what it has in the repository's mount.
part_of() { git rev-parse -q --verify "$1:$top" || empty_tree; }

# Whether the commit changes the mount. With nothing staged, the last commit is being reworded or was just made.
is_touched() {
    case $event in
        pre-commit | pre-merge-commit | prepare-commit-msg | commit-msg | post-commit) ;;
        *) return 1 ;;
    esac
    staged=$(git write-tree) || exit
    if [ "$event" = post-commit ] || [ "$staged" = "$(git rev-parse -q --verify 'HEAD^{tree}')" ]; then
        [ "$(part_of HEAD)" != "$(part_of HEAD^)" ]
    else
        [ "$(part_of "$staged")" != "$(part_of HEAD)" ]
    fi
}

own_git() (
    unset GIT_INDEX_FILE
    GIT_DIR=$own GIT_WORK_TREE=$root/$top git "$@"
)

# A repository for the length of one hook, with the mount's part of the index and of the last two commits.
make_own_repository() {
    mkdir "$own/refs" "$own/info"
    ln -s "$common/objects" "$own/objects"
    ln -s "$(git rev-parse --absolute-git-dir)/COMMIT_EDITMSG" "$own/COMMIT_EDITMSG"
    cp "$common/info/attributes" "$own/info" 2>/dev/null || :
    cp "$common/config" "$own/config"
    # The objects are shared, so a `git gc` there must delete none.
    printf '[core]\nhooksPath = /dev/null\n[extensions]\npreciousObjects = true\n' >>"$own/config"
    echo "ref: $(git symbolic-ref -q HEAD || echo refs/heads/detached)" >"$own/HEAD"
    last=
    for commit in HEAD^ HEAD; do
        git rev-parse -q --verify $commit >/dev/null || continue
        last=$(git log -1 --format=%B $commit -- | git commit-tree --no-gpg-sign ${last:+-p "$last"} "$(part_of $commit)")
    done
    [ -z "$last" ] || own_git update-ref HEAD "$last"
    own_git read-tree "$(part_of "$staged")"
    own_git update-index -q --refresh >/dev/null || :
}

# A hook that fails may leave unstaged work in a stash.
remove_own_repository() {
    for stash in $(own_git log -g --format=%H refs/stash -- 2>/dev/null); do
        git stash store -m "Left by a hook, with paths from $top" "$stash" || return 0
    done
    rm -rf "$own"
}

# A formatter stages what it has changed.
copy_staged_back() {
    changed=$(own_git write-tree)
    [ "$changed" != "$(part_of "$staged")" ] || return 0
    (
        export GIT_INDEX_FILE="$own/whole-index"
        git read-tree "$staged"
        git --literal-pathspecs ls-files -z -- "$top" | git update-index -z --force-remove --stdin
        git read-tree --prefix="$top/" "$changed"
        git write-tree
    ) >"$own/whole-tree"
    git diff-tree -r "$staged" "$(cat "$own/whole-tree")" |
        sed 's/^:[0-7]* \([0-7]*\) [0-9a-f]* \([0-9a-f]*\) ./\1 \2/' | git update-index --index-info
}

# repository TOP KIND PATH ARGUMENTS...
repository() (
    top=$1 kind=$2 path=$3
    shift 3
    if [ -z "$top" ]; then
        if has_hook; then with_input run_hook "$@"; fi
        exit
    fi
    if ! [ -d "$top" ] || ! is_touched; then exit 0; fi
    case ${GIT_INDEX_FILE:-/} in /*) ;; *) export GIT_INDEX_FILE="$root/$GIT_INDEX_FILE" ;; esac
    case $event:${1-} in
        *-msg:[!/]*)
            message=$root/$1
            shift
            set -- "$message" "$@"
            ;;
    esac
    cd "$root/$top"
    has_hook || exit 0
    cd "$root"
    own=$(mktemp -d /tmp/patchlab-hook.XXXXXX)
    trap remove_own_repository EXIT
    trap 'exit 1' HUP INT TERM
    make_own_repository
    (
        PATCHLAB_HOOK_GIT=${PATCHLAB_HOOK_GIT:-$(command -v git)}
        export PATCHLAB_HOOK_GIT PATCHLAB_HOOK_ROOT="$root" PATCHLAB_HOOK_TOP="$root/$top" PATH="$here/bin:$PATH"
        export PATCHLAB_HOOK_REPOSITORY="$own" PATCHLAB_HOOK_INDEX="${GIT_INDEX_FILE-}"
        unset GIT_DIR GIT_WORK_TREE GIT_PREFIX
        cd "$root/$top"
        run_hook "$@"
    )
    [ "$event" != pre-commit ] || copy_staged_back
)

# shellcheck source=/dev/null
. $here/repositories
[ ! -x "$installed" ] || with_input "$installed" "$@"
