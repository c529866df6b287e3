"""Timing contenders side by side, and writing the results as Markdown."""

import statistics
import time

ROUNDS = 7
BURST = 0.05
PAUSE = 0.15
"""Seconds between bursts, in which the previous contender's threads stop spinning."""


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def medians(calls, rounds=ROUNDS):
    """Each call's steady seconds: the median over rounds, in which the calls take turns at a short burst."""
    repeats = {name: max(1, int(BURST / min(seconds(call), seconds(call)))) for name, call in calls.items()}
    samples = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(PAUSE)
            for _ in range(repeats[name] // 4):
                call()
            start = time.perf_counter()
            for _ in range(repeats[name]):
                call()
            samples[name].append((time.perf_counter() - start) / repeats[name])
    return {name: statistics.median(times) for name, times in samples.items()}


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def factor(ratio, target=None):
    """A ratio of times, marked if it is below its target."""
    text = f"{ratio:.0f}×" if ratio >= 20 else f"{ratio:.1f}×" if ratio >= 1.5 else f"{ratio:.2f}×"
    return text if target is None or ratio >= target else f"**{text}, short**"


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
