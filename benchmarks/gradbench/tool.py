"""Answers GradBench's messages: a line of JSON on stdout for each line on stdin."""

import argparse
import json
import sys
import time

from gradbench import engines
from gradbench.engines import Engine
from gradbench.evals import Eval, find
from gradbench.task import Json


def evaluate(engine: Engine, module: Eval, function: str, given: Json) -> Json:
    if function not in module.FUNCTIONS:
        raise ValueError(f"the module has {', '.join(module.FUNCTIONS)}, but no {function!r}")
    start = time.perf_counter_ns()
    task = module.prepare(engine, function, given)
    call = engine.bind(task.function, task.arguments)
    # The first call compiles.
    result = call()
    timings = [{"name": "prepare", "nanoseconds": time.perf_counter_ns() - start}]

    limits = given if isinstance(given, dict) else {}
    runs, remaining = limits.get("min_runs", 1), limits.get("min_seconds", 0) * 1e9
    while runs > 0 or remaining > 0:
        start = time.perf_counter_ns()
        result = call()
        elapsed = time.perf_counter_ns() - start
        timings.append({"name": "evaluate", "nanoseconds": elapsed})
        runs, remaining = runs - 1, remaining - elapsed
    return {"output": task.encode(result), "timings": timings}


def respond(engine: Engine, message: Json) -> Json:
    """The response to a message that may fail. A failure does not end the session."""
    try:
        module = find(message["module"])
        if message["kind"] == "define":
            return {"success": True}
        return {"success": True} | evaluate(engine, module, message["function"], message["input"])
    except Exception as error:
        return {"success": False, "error": f"{type(error).__name__}: {error}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=engines.NAMES, default="topos")
    name = parser.parse_args().engine
    engine = engines.create(name)
    for line in sys.stdin:
        try:
            message = json.loads(line)
            response, kind = {"id": message["id"]}, message["kind"]
        except (ValueError, KeyError, TypeError):
            sys.exit(f"error: a message is JSON with an id and a kind, not {line.strip()[:80]!r}")
        if kind == "start":
            response["tool"] = name
        elif kind in ("define", "evaluate"):
            response |= respond(engine, message)
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main()
