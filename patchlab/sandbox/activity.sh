#!/bin/sh
# A tool's hooks run this with one word: ready, working, waiting or idle. A hook that fails could block the tool.
# Some tools run no hook when they are interrupted, and only log it. Two more arguments then give a regular expression
# and a pattern of files: one more matching line in those means idle.
signals=/patchlab-result/activity

count() {
    # shellcheck disable=SC2086
    cat $2 | grep -acE -e "$1"
}

# shellcheck disable=SC2086
follow() {
    seen=
    while sleep 0.3 && [ -f $signals ] && ! tail -n "+$3" $signals | grep -qE '^(ready|idle|ended)$'; do
        now=$(ls -ln $2)
        if [ "$now" != "$seen" ] && [ "$(count "$1" "$2")" -gt "$4" ]; then echo idle >>$signals; fi
        seen=$now
    done
}

{ echo "$1" >>$signals; } 2>/dev/null
# A tool takes it for an error if what it gives a hook is not read.
[ -t 0 ] || cat >/dev/null
if [ $# -eq 3 ]; then
    # The tool waits for a hook's output to close.
    exec </dev/null >/dev/null 2>&1
    line=$(grep -c '' $signals) known=$(count "$2" "$3")
    follow "$2" "$3" "$line" "$known" &
fi
exit 0
