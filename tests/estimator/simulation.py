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


def simulate_stages(step_s, stages, requests_per_s, prompt, output, slots, chunk, requests, seed=0):
    """A pipeline of even stages with a batch in flight for each, of which none overtakes another."""
    draw, clock, arrivals = random.Random(seed), 0.0, deque()
    for _ in range(requests):
        clock += draw.expovariate(requests_per_s)
        arrivals.append(Request(clock, prompt))
    clock, admitted, free_s, crossing, prefilling, ready, done = 0.0, 0, [0.0] * stages, deque(), deque(), deque(), []
    while arrivals or admitted:
        while crossing and crossing[0][0] <= clock:
            left_s, batch = crossing.popleft()
            for request in batch:
                request.first_s, request.last_step = request.first_s or left_s, request.last_step + 1
                if request.last_step < output:
                    ready.append(request)
                else:
                    admitted, later_s = admitted - 1, left_s - request.first_s
                    done.append((1e3 * (request.first_s - request.arrived_s), 1e3 * later_s / (output - 1)))
        while arrivals and arrivals[0].arrived_s <= clock and admitted < slots:
            admitted += 1
            prefilling.append(arrivals.popleft())
        if len(crossing) < stages and (ready or prefilling):
            batch, tokens = [ready.popleft() for _ in range(min(len(ready), -(-admitted // stages)))], 0
            decoding = len(batch)
            while prefilling and (taken := min(prefilling[0].prompt_left, chunk - decoding - tokens)) > 0:
                prefilling[0].prompt_left, tokens = prefilling[0].prompt_left - taken, tokens + taken
                batch += [] if prefilling[0].prompt_left else [prefilling.popleft()]
            left_s, each_s = clock, step_s(decoding, tokens) / stages
            for stage in range(stages):
                left_s = free_s[stage] = max(left_s, free_s[stage]) + each_s
            crossing.append((left_s, batch))
            clock = free_s[0]
        else:
            coming = [arrivals[0].arrived_s] if arrivals and admitted < slots else []
            clock = max(clock, min([crossing[0][0], *coming] if crossing else coming, default=clock))
    return Served(*map(list, zip(*done[requests // 10 : -requests // 20], strict=True)))
