"""A job's events, result and cancellation, apart from any sandbox."""

import errno
import threading

import pytest

from patchlab import Job, JobCancelled, PatchlabError, events
from patchlab.locks import locked
from tests.support.user import here

pytestmark = pytest.mark.pure


def test_every_reader_gets_all_events_but_only_the_latest_output():
    def work(context):
        context.warn("early", "It matters.")
        for number in range(3000):
            context.emit(events.Output("stdout", b"%d" % number))
        return "done"

    job = Job(here(), work)
    assert job.result() == "done"
    first, *output = job.events()
    assert (first.code, [int(one.data) for one in output]) == ("early", [*range(1000, 3000)])
    assert [*job.events()] == [first, *output]


def test_a_wait_for_the_result_can_time_out_and_be_repeated():
    go = threading.Event()
    job = Job(here(), lambda _context: go.wait())
    with pytest.raises(TimeoutError):
        job.result(0)
    go.set()
    assert job.result() is True


def test_a_system_error_arrives_as_patchlabs_own():
    def work(_context):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(PatchlabError) as failure:
        Job(here(), work).result()
    assert failure.value.code == "disk_full"


def test_cancelling_ends_a_wait_for_a_lock_but_not_the_clean_up(user):
    path, steps = user.folder / "lock", []

    def work(context):
        try:
            with context.lock(path, "first"):
                steps.append("work")
        finally:
            with context.lock(path, "second"):
                steps.append("clean-up")

    with locked(path):
        reader = (job := Job(here(), work)).events()
        assert next(reader) == events.Waiting("first")
        job.cancel()
        assert next(reader) == events.Waiting("second")
    with pytest.raises(JobCancelled):
        job.result()
    assert steps == ["clean-up"]
