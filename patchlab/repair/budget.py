"""What a repair has spent, and whether it may spend more."""

import math
import threading
import time
from contextlib import suppress

from msgspec import Struct

from patchlab.repair.failures import Failure
from patchlab.repair.job import NO_CAP, Job


class Usage(Struct):
    responses: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0  # In dollars. None if the model's price is not known.
    estimated: bool = False  # The server did not count the tokens of some response.

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def price_of(job: Job, input_tokens: int, output_tokens: int, cached: int = 0, to_cache: int = 0) -> float | None:
    if job.price:
        return (input_tokens * job.price[0] + output_tokens * job.price[1]) / 1e6
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached, cache_write_tokens=to_cache
    )
    name = (job.model or "").removeprefix("openai:").removeprefix("anthropic:")
    with suppress(LookupError, ValueError):
        return float(genai_prices.calc_price(counts, name).total_price)
    return None


class Budget:
    def __init__(self, job: Job) -> None:
        self.job, self.usage, self._started = job, Usage(), time.monotonic()
        self.lock = threading.Lock()  # Held during a call, so that subagents cannot spend the same allowance twice.

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def seconds_left(self) -> float:
        """Raises if there are none."""
        if self.job.max_seconds == NO_CAP:
            return math.inf
        if (left := self.job.max_seconds - self.seconds) <= 0:
            hint = "Raise --max-seconds, or in a chat /budget."
            raise Failure("budget_spent", f"The {self.job.max_seconds:g} s are spent.", hint)
        return left

    def allow(self, input_tokens: int, longest_answer: int) -> None:
        """A call is made only if its prompt and its longest answer both fit."""
        job, usage = self.job, self.usage
        self.seconds_left()
        cost = (usage.cost or 0) + (price_of(job, input_tokens, longest_answer) or 0) if job.max_cost != NO_CAP else 0
        for name, cap, needed in (
            ("responses", job.max_responses, usage.responses + 1),
            ("tokens", job.max_tokens, usage.tokens + input_tokens + longest_answer),
            ("cost", job.max_cost, cost),
        ):
            if cap != NO_CAP and needed > cap:
                message = f"The next call could take the {name} to {round(needed, 4):,}, and the budget is {cap:,}."
                raise Failure("budget_spent", message, f"Raise --max-{name}, or in a chat /budget.")

    def spend(self, input_tokens: int, output_tokens: int, cached: int = 0, to_cache: int = 0) -> None:
        usage, price = self.usage, price_of(self.job, input_tokens, output_tokens, cached, to_cache)
        usage.input_tokens += input_tokens
        usage.output_tokens += output_tokens
        usage.cost = None if price is None or usage.cost is None else round(usage.cost + price, 8)
