# shellcheck shell=sh disable=SC2016,SC2154  # Inner shells expand some variables, and sandbox.sh sets others.
# The part of sandbox.sh that gathers what no tree holds, and puts it back in the next sandbox.
# Its lists hold one path to a line, from the home, with \001 for a line break in a name.

as_lines() { tr '\n\0' '\001\n'; }

as_arguments() { tr '\001\n' '\n\0'; }

in_workspace() { as_lines | sed 's|^\./|./workspace/|'; }

# without FILE: the lines of stdin that the file lacks.
without() { sort -u | cat - "$1" "$1" | sort | uniq -u; }

roots() { sed 's|/\("*\)$|\1|' | nul_separated; }

gits_own='objects|refs|reftable|logs|info|branches|worktrees|lfs|rr-cache|rebase-[a-z]*|sequencer|filter-repo'
gits_own="$gits_own|.*\.(lock|pid|cache|worktree)|gc\.log|sharedindex.*|fsmonitor.*"

# Git needs its empty folders.
storable='\( -type f -o -type l -o -path "*/.git/*" -type d -empty \) -print0'

# $unsaved and $not_work hold find's tests for what is passed over, quoted by the host.
files_under() { xargs -0 -r sh -c "find \"\$@\" $unsaved $1 $storable" - || :; }

home_files() {
    [ -n "$not_work" ] || return 0
    sh -c "cd \"\$0\" && find . $personal -path ./workspace -prune -o $not_work $storable" "$home" | as_lines
}

# What the sandbox starts with, so that the tool's own files can be told from it.
list_given() {
    home_files
    if [ -d $state/copies ]; then (cd $state/copies && find . ! -name . -print0) | in_workspace; fi
}

# Empty folders, pipes, sockets and nested repositories.
find_odd() {
    odd='\( -type d -empty -o -type p -o -type s -o -name .git \) -print0'
    sh -c "find . -path ./.git -prune -o -name .git -prune -print0 -o $unsaved $odd"
}

# Each line has the name of one of the tool's linked worktrees, a tab and its folder.
list_worktrees() {
    for pointer in .git/worktrees/*/gitdir; do
        name=${pointer%/gitdir}
        [ -f "$pointer" ] || continue
        folder=$(cd "$name" && cd "$(dirname "$(cat gitdir)")" && [ -f .git ] && pwd) || continue
        printf '%s\t%s\n' "${name##*/}" "$folder"
    done
}

# Print the ignored files that are to come back: those that the tool's git tracks, and tracked ones that have moved.
tracked_though_ignored() {
    {
        public -c core.quotePath=true diff-index --cached --name-only --no-renames --diff-filter=A \
            "$(private rev-parse 'HEAD^{tree}')" -- | without "$work/changed" | nul_separated
        if [ -s "$work/gone" ]; then
            private ls-files --cached --ignored --exclude-standard | sort - "$work/gone" | uniq -d |
                nul_separated | as_lines | sed 's|.*/\(.*\)|/\1//|' >"$work/moved"
            [ ! -s "$work/moved" ] || roots <"$work/ignored" | files_under "" | as_lines | sed 's|$|//|' |
                grep -F -f "$work/moved" | sed 's|//$||' | as_arguments
        fi
    } | xargs -0 -r sh -c "find \"\$@\" -prune ! -type d $not_guests -print0" - |
        in_private xargs -0 -r git ls-files --others --ignored --exclude-standard -- | sort -u
}

# The files that the tool made or changed, and that the tree lacks.
list_files() {
    [ -e $state/installed ] || : >$state/installed
    [ -e $state/since ] || cp -p $state/first-commit $state/since
    [ ! -s "$work/ignored" ] || roots <"$work/ignored" >"$out/ignored"
    [ ! -s $state/installed ] || roots <$state/installed >"$out/installed"
    {
        if has_lines "$work/ignored" "$out/rejected"; then
            without $state/installed <"$work/ignored" | roots | cat - "$out/rejected" | files_under ""
            sort "$work/ignored" $state/installed | uniq -d | roots | files_under "-newer $state/installed"
        fi
        [ ! -s "$out/odd" ] || as_lines <"$out/odd" | grep '/\.git$' | as_arguments |
            xargs -0 -r sh -c 'find "$@" -prune -newer "$0" -print0' $state/since | files_under ""
        printf '%s\n' ./.git/*/ ./.git/*.* | grep -vE "^\./\.git/($gits_own)/?\$" | sed 's|/$||' | as_arguments |
            xargs -0 -r sh -c "find \"\$@\" ! -name '*.sample' $storable" - || :
    } | in_workspace >"$work/found"
    home_files >>"$work/found"
    { [ ! -s "$work/tracked" ] || nul_separated <"$work/tracked" | in_workspace; } >"$work/returned"
    {
        echo //
        [ ! -s "$work/worktrees" ] || cut -f2 "$work/worktrees" | sed "s|^$home/|./|; s|\$|/|"
        # Virtual environments and caches can have any name, but each has its mark.
        sed -n -e 's|/pyvenv\.cfg$|/|p' -e 's|/CACHEDIR\.TAG$|/|p' "$work/found" | grep -vxF -e ./ -e ./workspace/
    } >"$work/elsewhere"
    cd "$home"
    {
        # With no list of what was given, only the times tell.
        if [ -e $state/given ]; then without $state/given; else grep '^\./workspace/' || :; fi <"$work/found"
        as_arguments <"$work/found" | xargs -0 -r sh -c 'find "$@" -prune -newer "$0" -print0' $state/since | as_lines
        [ ! -s $state/restored ] ||
            as_arguments <$state/restored | xargs -0 -r sh -c "find \"\$@\" -prune $storable" - | as_lines
    } | grep -vF -f "$work/elsewhere" | without "$work/returned"
}

# Build output goes last, so that it crowds out nothing else.
archive_files() {
    cd "$home"
    {
        grep -vE "$built" "$out/files"
        grep -E "$built" "$out/files"
    } | as_arguments | xargs -0 -r sh -c 'find "$@" -prune -size "-$0c" -print0' $((saved_bytes + 1)) >"$work/fitting"
    xargs -0 -r sh -c 'find "$@" -prune -type f ! -perm -400 -exec chmod u+r {} +' - <"$work/fitting"
    xargs -0 -r tar -cf - <"$work/fitting" | head -c $((saved_bytes * 2 + 1048576)) >"$out/saved.tar"
}

# The tool's git, with new objects going to a place of Patchlab's own.
borrowed() {
    isolated GIT_DIR="${git_folder-$workspace/.git}" GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$work/side-index" \
        GIT_OBJECT_DIRECTORY="$work/objects" GIT_ALTERNATE_OBJECT_DIRECTORIES="$workspace/.git/objects" \
        timeout 600 git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c user.name=Patchlab \
        -c user.email=patchlab@localhost "$@"
}

# Git would keep only a pointer to a repository inside a worktree, so that becomes an archive of this name.
packed_repository=.patchlab-repository.tar

# Print the tree of this folder's files. It fails if any is left out.
hash_worktree() {
    chmod -R u+rX .
    borrowed add --update && borrowed ls-files -z --others --exclude-standard >"$work/new" || return
    borrowed ls-files --others --ignored --exclude-standard --directory | roots | files_under "" | as_lines |
        sed 's|^\./|./workspace/|' | grep -vE -e "$built" -e '/\.git(/|$)' | cut -c13- | as_arguments >>"$work/new"
    as_lines <"$work/new" | grep -v '/$' | as_arguments | borrowed update-index -z --add --stdin || return
    as_lines <"$work/new" | grep '/$' | while IFS= read -r nested; do
        tar -C "./$nested" -cf "$work/nested.tar" . && blob=$(borrowed hash-object -w --stdin <"$work/nested.tar") &&
            borrowed update-index --add --cacheinfo "100644,$blob,$nested$packed_repository" || exit
    done && borrowed write-tree
}

# describe_worktree NAME FOLDER: its files become a commit on top of its HEAD.
describe_worktree() (
    git_folder=$workspace/.git/worktrees/$1 kind=worktree commit=-
    cp -p "$git_folder/index" "$work/side-index" || rm -f "$work/side-index"
    branch=$(borrowed symbolic-ref -q HEAD) || { branch=- && borrowed rev-parse HEAD >>"$work/left"; }
    if cd "$2" && files=$(hash_worktree); then
        [ "$files" != "$(borrowed rev-parse 'HEAD^{tree}')" ] || kind=clean-worktree
        commit=$(borrowed commit-tree --no-gpg-sign -p HEAD -m "Uncommitted work in $2" "$files") || commit=-
    fi
    echo "$kind $commit $branch $2"
)

# A change that is staged, and that the files have lost again, becomes a stash.
describe_index() {
    public diff-index --cached --name-only --no-renames --diff-filter=AM HEAD -- >"$work/staged"
    [ -s "$work/staged" ] || return 0
    borrowed diff-tree -r --name-only HEAD "$tree" >"$work/unstaged"
    without "$work/unstaged" <"$work/staged" | nul_separated | as_lines >"$work/undone"
    # The user's copies are in no tree, even when they are staged.
    as_arguments <"$work/undone" | xargs -0 -r sh -c "find \"\$@\" -prune ! \\( -name '*' $not_guests \\) -print0" - |
        as_lines >"$work/copied"
    [ -n "$(without "$work/copied" <"$work/undone")" ] && cp -p .git/index "$work/side-index" &&
        staged=$(borrowed write-tree) && [ "$staged" != "$(borrowed rev-parse 'HEAD^{tree}')" ] &&
        first=$(borrowed commit-tree --no-gpg-sign -p HEAD -m index "$staged") &&
        echo "stash $(borrowed commit-tree --no-gpg-sign -p HEAD -p "$first" -m Staged "$staged") Staged changes"
}

# Each line has a kind, a commit and a name.
list_git() {
    echo "head ${head:--} $(public symbolic-ref -q HEAD)"
    cat .git/PATCHLAB_REFS >"$work/given-refs"
    public for-each-ref --format='%(objectname) %(refname)' | without "$work/given-refs" | while read -r id ref; do
        if [ "$id" = "$head" ]; then type='commit'; else type=$(public cat-file -t "$id"); fi
        # shellcheck disable=SC2086
        case $type:$ref in
            *:refs/remotes/* | *:refs/bisect/* | *:refs/rewritten/*) ;;
            *:refs/stash) public log -g --no-show-signature --format='stash %H %gs' refs/stash | sed '1!G;h;$!d' ;;
            *:refs/tags/* | *:refs/notes/*) echo "ref $id $ref" ;;
            commit:*)
                if [ "$id" != "$head" ] && [ -n "$(public rev-list -1 "$id" --not $shown --)" ]; then
                    echo "branch $id $ref"
                else
                    echo "merged $id $ref"
                fi
                ;;
        esac
    done
    cat .git/rebase-*/autostash .git/MERGE_AUTOSTASH | sed 's/.*/stash & autostash/'
    describe_index
    {
        cat .git/logs/HEAD .git/worktrees/*/logs/HEAD | sed -n 's/^\([0-9a-f]*\) .*	checkout: moving from \1 to .*/\1/p'
        for folder in .git .git/worktrees/*; do cat "$folder"/rebase-*/orig-head "$folder/MERGE_HEAD"; done
    } >"$work/left"
    while IFS='	' read -r name folder; do describe_worktree "$name" "$folder"; done <"$work/worktrees"
    # The commits that were left on a detached HEAD or in the middle of a rebase, and that nothing else leads to.
    if [ -s "$work/left" ]; then
        # shellcheck disable=SC2046,SC2086
        public rev-list --ignore-missing --parents $(sort -u "$work/left") --not $shown --branches --tags -- >"$work/lone"
        cut -s -d' ' -f2- "$work/lone" | tr ' ' '\n' >"$work/parents"
        cut -d' ' -f1 "$work/lone" | without "$work/parents" | sed 's/.*/detached & -/'
    fi
}

# is_in_workspace KIND COMMIT: whether each file that it changes is just so there, as after a squash or `stash apply`.
is_in_workspace() {
    if [ "$1" = stash ]; then start=$2^; else start=$(borrowed merge-base HEAD "$2") || return; fi
    borrowed diff-tree -r --name-only "$start" "$2" >"$work/own" &&
        borrowed diff-tree -r --name-only "$2" "$tree" >"$work/differing" || return
    [ -z "$(sort "$work/own" "$work/differing" | uniq -d)" ] &&
        { [ "$1" != stash ] || [ -z "$(borrowed diff-tree -r --name-only --diff-filter=a "$2^3" "$tree")" ]; }
}

# The pack is for the next sandbox, and leaves out the baseline's files. The patch is for the user to read.
archive_git() {
    head=$(public rev-parse -q --verify HEAD) || head=
    shown="$head $(cat $state/first-commit)"
    list_git >"$out/git"
    grep -qvE '^(head|merged) ' "$out/git" || return 0
    { cut -d' ' -f2 "$out/git" | grep -v '^-$' && echo "^$(private rev-parse 'HEAD^{tree}')"; } |
        borrowed pack-objects -q --revs --stdout | head -c $((saved_bytes + 1)) >"$out/git.pack"
    [ ! -e .git/shallow ] || sed 's/.*/shallow & -/' .git/shallow >>"$out/git"
    grep -E '^(branch|stash|detached) ' "$out/git" | while read -r kind id _; do
        if is_in_workspace "$kind" "$id"; then echo "$id"; fi
    done >"$out/redundant"
    as_patch="log --ignore-missing --no-show-signature --no-color --no-ext-diff --no-textconv --patch --binary"
    grep -E '^(branch|stash|worktree|detached|ref) ' "$out/git" | while read -r kind id _; do
        # shellcheck disable=SC2086
        case $kind in
            stash) borrowed $as_patch --no-walk=unsorted --first-parent -m --root "$id" "$id^3" -- ;;
            *) borrowed $as_patch --reverse --first-parent -m "$id" --not $shown -- ;;
        esac
    done | head -c $((saved_bytes + 1)) >"$out/unmerged.patch"
}

# The tool's commits and their parents, as text, and their trees. The host never reads the commits themselves.
archive_commits() {
    set -- log --ignore-missing --no-show-signature --encoding=UTF-8 --boundary --reverse --topo-order --max-count=500 \
        HEAD --not "$(cat $state/first-commit)"
    public "$@" -z --format='%m%n%H%n%T%n%P%n%an%n%ae%n%cn%n%ce%n%B' -- >"$out/commits"
    [ -s "$out/commits" ] || return 0
    { public "$@" --format=%T -- && echo "^$(private rev-parse 'HEAD^{tree}')"; } |
        borrowed pack-objects -q --revs --stdout | head -c $((most_bytes + 1)) >"$out/commits.pack"
}

# The tool's conversation too has to outlast the container.
archive_artifacts() {
    eval "set -- $artifacts"
    number=0
    for path; do
        (cd "${path%/*}/" && tar -cf - -- "${path##*/}") | head -c 1073741824 >"$out/artifact-$number.tar"
        number=$((number + 1))
    done
}

# None of this may keep the tree from coming back.
gather_leftovers() (
    set +e
    [ -e $state/restored ] || : >$state/restored
    { [ ! -s "$work/errors" ] || sed -n 's|^Ignoring path \(\./\)*|./|p' "$work/errors" | tr '\n' '\0'; } >"$out/rejected"
    {
        (list_files) >"$out/files"
        [ ! -s "$out/files" ] || archive_files
    } &
    archive_commits
    archive_git
    archive_artifacts
    wait
    exit 0
)

# restore_worktree COMMIT BRANCH FOLDER
restore_worktree() {
    public worktree add --detach --no-checkout "$3" "$1^" && (
        cd "$3" && isolated git read-tree --reset -u "$1" && isolated git read-tree --reset HEAD &&
            { [ "$2" = - ] || isolated git symbolic-ref HEAD "$2"; } &&
            find . -name $packed_repository -exec sh -c \
                'for one; do tar -C "${one%/*}" -xpf "$one" && rm "$one" || exit; done' - {} +
    )
}

# The new baseline follows the tool's last commit, so that its stashes and branches still merge.
restore_git() {
    sed -n 's/^shallow \([0-9a-f]*\) -$/\1/p' $state/kept/git >$state/kept/shallow
    [ ! -s $state/kept/shallow ] || cat $state/kept/shallow >>.git/shallow
    isolated git index-pack --stdin <$state/kept/git.pack || return
    read -r _ earlier current <$state/kept/git
    given=$(public symbolic-ref HEAD) && public update-ref --no-deref HEAD HEAD && public update-ref -d "$given" || return
    [ -z "$current" ] || public symbolic-ref HEAD "$current" || return
    start_at "${earlier#-}" || return
    while read -r kind id name folder; do
        case $kind in
            branch | merged | ref) [ "$name" = "$current" ] || public update-ref "$name" "$id" ;;
            detached) public update-ref "refs/heads/detached-$(echo "$id" | cut -c-8)" "$id" ;;
            stash) public update-ref --create-reflog -m "$name $folder" refs/stash "$id" ;;
            *worktree) restore_worktree "$id" "$name" "$folder" ;;
        esac </dev/null || failed=1
    done <$state/kept/git
}

# Put back what the last sandbox left. If that fails the host is told, and goes on holding it.
restore() (
    set +e
    failed=
    [ ! -e $state/kept/git ] || restore_git || failed=1
    [ ! -e $state/kept/files.tar ] || tar -C "$home" -xpf $state/kept/files.tar || failed=1
    [ -z "$failed" ] || echo yes >$state/not-restored
    rm -rf $state/kept
    exit 0
)
