"""Runs a command in a fork of a Python that has done the imports, which are half of what a short command costs."""

import gc
import multiprocessing
import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from subprocess import CompletedProcess

from patchlab.cli.main import SECTIONS

MODULES = [f"patchlab.cli.commands.{name.replace('-', '_')}" for names in SECTIONS.values() for name in names]
CORE = [f"patchlab.api.{name}" for name in ("sessions", "verification", "applying", "runs", "bench", "setup")]
CORE += ["patchlab.labs.cleanup.gc", "patchlab.labs.recovery", "patchlab.evidence.pages"]
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([__name__, "git", *MODULES, *CORE])


def run(words, cwd, environment, stdin):
    """`words` are what would follow `python`."""
    (given, giving), (out, printing), (err, complaining) = (FORKS.Pipe(duplex=False) for _ in range(3))
    streams = (given, printing, complaining)
    process = FORKS.Process(target=enter, args=(words, cwd, environment, streams))
    process.start()
    for stream in streams:
        stream.close()
    threads = ThreadPoolExecutor()
    threads.submit(write, giving, stdin)
    outputs = [reading.result(300) for reading in [threads.submit(read, out), threads.submit(read, err)]]
    process.join(300)
    return CompletedProcess(words, process.exitcode, *outputs)


def write(pipe, content):
    with suppress(BrokenPipeError), pipe, open(pipe.fileno(), "wb", closefd=False) as file:
        file.write(content)


def read(pipe):
    with pipe, open(pipe.fileno(), "rb", closefd=False) as file:
        return file.read()


def enter(words, cwd, environment, streams):
    gc.freeze()  # Or the first collection would copy every page that the fork shares.
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdin, sys.stdout, sys.stderr = (
        open(0, errors="surrogateescape", closefd=False),  # noqa: SIM115
        open(1, "w", errors="surrogateescape", closefd=False),  # noqa: SIM115
        open(2, "w", errors="backslashreplace", closefd=False, buffering=1),  # noqa: SIM115
    )
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")
