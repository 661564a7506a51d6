#!/bin/sh
# The `git` of a hook whose repository is mounted under a name. Inside that mount, it shows only that repository.
# Exporting GIT_DIR to the hook would not do: lint-staged, for one, unsets it and keeps GIT_INDEX_FILE.
while [ "${1-}" = -C ] && [ $# -gt 1 ]; do
    CDPATH='' cd -- "${2:-.}" || exit 128
    shift 2
done
[ "${GIT_INDEX_FILE-}" != "$PATCHLAB_HOOK_INDEX" ] || unset GIT_INDEX_FILE
case ${1-}:$(pwd -P)/ in
    init:* | clone:*) ;;
    *:"$PATCHLAB_HOOK_TOP"/*)
        if [ "$("$PATCHLAB_HOOK_GIT" rev-parse --show-toplevel 2>/dev/null)" = "$PATCHLAB_HOOK_ROOT" ]; then
            export GIT_DIR="$PATCHLAB_HOOK_REPOSITORY" GIT_WORK_TREE="$PATCHLAB_HOOK_TOP"
        fi
        ;;
esac
exec "$PATCHLAB_HOOK_GIT" "$@"
