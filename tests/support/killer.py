"""Runs patchlab, and at its Nth step kills it or its containers: `python killer.py VICTIM N ARGUMENTS...`.

A step is anything that could change the world: starting a process, a request to Podman, or changing a file.
The steps are listed in the file `steps`. With N = 0, nothing is killed.
"""

import os
import runpy
import signal
import subprocess
import sys
import threading

victim, fatal = sys.argv.pop(1), int(sys.argv.pop(1))
steps = open("steps", "w", buffering=1)  # noqa: SIM115
taken, lock = 0, threading.Lock()
# Being killed before one of these is the same as being killed before the next step.
READING = (
    "rev-parse ls-files ls-tree diff-tree diff-files diff-index cat-file check-attr config log var symbolic-ref "
    "merge-base worktree check-ignore"
)


def describe(event, arguments):
    if event == "subprocess.Popen":
        words = [str(word) for word in arguments[1]]
        if words[0] != "git":
            return "podman"
        verb = next(word for word in words[1:] if word != "-c" and "=" not in word)
        return None if verb in READING.split() or victim == "container" else f"git {verb}"
    if event == "http.client.send" and bytes(arguments[1][:4]) in (b"POST", b"PUT ", b"DELE", b"GET "):
        request = bytes(arguments[1]).split(b" HTTP")[0].decode()
        idle = "_ping" in request or (victim == "patchlab" and request.startswith("GET") and "archive" not in request)
        return None if idle else request
    if (
        victim == "patchlab"
        and event in ("os.rename", "os.symlink", "os.remove")
        and "scratch-" not in str(arguments[0])
    ):
        return f"{event} {arguments[0]}" if event != "os.remove" or os.path.lexists(arguments[0]) else None
    return None


def watch(event, arguments):
    global taken
    if event not in ("subprocess.Popen", "http.client.send", "os.rename", "os.symlink", "os.remove"):
        return
    if not (step := describe(event, arguments)):
        return
    with lock:
        taken += 1
        print(step, file=steps)
        due = taken == fatal
    if due and victim == "patchlab":
        os.killpg(0, signal.SIGKILL)
    elif due:
        subprocess.run(os.environ["KILL_CONTAINERS"], shell=True, capture_output=True)


sys.addaudithook(watch)
runpy.run_module("patchlab", run_name="__main__")
