"""What each stage of a `run` takes."""

import itertools
from collections import defaultdict
from datetime import datetime

from scripts.benchmarks.setting import Setting
from scripts.benchmarks.timing import Timings
from tests.support.crew import Crew
from tests.support.user import wait_until


def unattended(setting: Setting) -> None:
    """The scripted tool and the tests take milliseconds, and are not taken off."""
    with setting.user() as user:
        crew = Crew(user)
        timings = Timings()
        print("\nA run; seconds")
        for number in range(setting.runs + 1):
            timings.seconds = timings.seconds if number > 1 else defaultdict(list)  # The first builds the image.
            timings.time_floor(user)
            lab = timings.time("run returns", crew.queue)["id"]
            wait_until(lambda lab=lab: not list(user.state.glob(f"queue/*{lab}")), 300)
            history = crew.record(lab)["history"]
            assert history[-1]["state"] == "succeeded"
            for step, following in itertools.pairwise(history):
                began, ended = (datetime.fromisoformat(one["started"]) for one in (step, following))
                if step["state"] == "reviewing":
                    middle = datetime.fromisoformat(user.record(lab)["sessions"][-1]["started"])
                    timings.seconds["verifying"].append((middle - began).total_seconds())
                    began = middle
                timings.seconds[step["state"]].append((ended - began).total_seconds())
        timings.report("floor")
