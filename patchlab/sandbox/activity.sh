#!/bin/sh
# A tool's hooks run this with one word: ready, working, waiting or idle. A hook that fails could block the tool.
{ echo "$1" >>/patchlab-result/activity; } 2>/dev/null
# A tool takes it for an error if what it gives a hook is not read.
[ -t 0 ] || cat >/dev/null
exit 0
