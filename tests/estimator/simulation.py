"""An engine with continuous batching and chunked prefill, step by step. It shares no formula with the closed form."""

import random
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple


@dataclass
class Request:
    arrived_s: float
    prompt_left: float
    first_s: float = 0.0
    last_step: int = 0


class Served(NamedTuple):
    ttft_ms: list[float]
    tpot_ms: list[float]


def simulate(step_s, requests_per_s, prompt, output, slots, chunk, requests, seed=0):
    """`step_s(decoding, prompt_tokens)` is the time of one step. The first tenth of the requests only warm it up."""
    draw, clock, arrivals = random.Random(seed), 0.0, deque()
    for _ in range(requests):
        clock += draw.expovariate(requests_per_s)
        arrivals.append(Request(clock, prompt))
    clock, steps, prefilling, decoding, done = 0.0, 0, deque(), deque(), []
    while arrivals or prefilling or decoding:
        if not (prefilling or decoding):
            clock = max(clock, arrivals[0].arrived_s)
        while arrivals and arrivals[0].arrived_s <= clock and len(prefilling) + len(decoding) < slots:
            prefilling.append(arrivals.popleft())
        tokens = 0
        for request in prefilling:
            taken = min(request.prompt_left, chunk - len(decoding) - tokens)
            request.prompt_left, tokens = request.prompt_left - taken, tokens + taken
        clock, steps = clock + step_s(len(decoding), tokens), steps + 1
        while prefilling and not prefilling[0].prompt_left:
            decoding.append(request := prefilling.popleft())
            request.first_s, request.last_step = clock, steps + output - 1
        while decoding and decoding[0].last_step <= steps:
            request = decoding.popleft()
            done.append((1e3 * (request.first_s - request.arrived_s), 1e3 * (clock - request.first_s) / (output - 1)))
    return Served(*map(list, zip(*done[requests // 10 : -requests // 20], strict=True)))
