"""The process that sees one run through: `python -m patchlab.pipeline.worker ID`, with the values of -e on stdin."""

import json
import logging
import signal
import sys

from patchlab.errors import PatchlabError
from patchlab.pipeline.course import conduct
from patchlab.pipeline.ending import end
from patchlab.records import catalogue, runs

log = logging.getLogger("patchlab.pipeline")

_MOST_RESTARTS = 3


class _Log(logging.StreamHandler):  # type: ignore[type-arg]
    """For `run --wait` to show. Each stage would repeat what the first said of the project."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        news = record.name.startswith(log.name) or text not in self._said
        if news and record.name != "patchlab.progress" and not text.startswith("Using cached"):
            self._said.add(text)
            super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        return "Warning: " * (record.levelno == logging.WARNING) + super().format(record)


def main(lab_id: str) -> None:
    # From `cancel`, or as the machine shuts down. Either way, somebody else decides what becomes of the run.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    logging.getLogger("patchlab").setLevel(logging.INFO)
    logging.getLogger("patchlab").addHandler(_Log())
    with catalogue.attending(lab_id):
        run = runs.load(lab_id)
        try:
            if run.cancellation.exists():
                end(run, "cancelled")
            elif run.restarts > _MOST_RESTARTS:
                raise PatchlabError("worker_lost", f"It was cut off {run.restarts} times.", f"See {run.log}.")
            else:
                conduct(run, json.loads(sys.stdin.read() or "{}"))
        except PatchlabError as error:
            for line in error.details.splitlines():
                log.info("  | %s", line)
            end(run, "failed", error)
        except Exception as error:
            log.exception("The failure in full:")
            code = "system" if isinstance(error, OSError) else "internal"
            end(run, "failed", PatchlabError(code, f"{type(error).__name__}: {error}", f"See {run.log}."))


if __name__ == "__main__":
    main(sys.argv[1])
