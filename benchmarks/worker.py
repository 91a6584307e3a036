"""worker.py GROUP CASE ENGINE: times one engine on one case, in a process of its own.

It prints a line of JSON once it has warmed up, and one for each line that it reads: a round of
that many seconds.
"""

import json
import re
import sys
import time
from pathlib import Path

from cases import GROUPS

WARM_UP_STEPS = 5


def read_peak_bytes() -> int:
    # getrusage would count the memory of the process that started this one, too.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def main(group: str, name: str, engine: str) -> None:
    case = GROUPS[group][name]
    run = case.make(engine)
    start = time.perf_counter()
    value = run()
    first_call = time.perf_counter() - start
    for _ in range(0 if case.is_cold else WARM_UP_STEPS - 1):
        value = run()
    loss = value if isinstance(value, float) else None
    print(json.dumps({"first_call": first_call, "loss": loss}), flush=True)

    for line in sys.stdin:
        times = [first_call] * case.is_cold
        end = time.perf_counter() + float(line)
        while not case.is_cold and ((start := time.perf_counter()) < end or len(times) < 3):
            run()
            times.append(time.perf_counter() - start)
        print(json.dumps({"times": times, "peak_bytes": read_peak_bytes()}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
