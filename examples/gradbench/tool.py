"""Nablam as a tool of GradBench: it answers each line of JSON on standard input with one on standard output."""

import argparse
import inspect
import json
import sys
import time
from pathlib import Path

import numpy as np

import nablam

HELLO = "let square x = x *. x  let double x = grad square x"
TASKS = {path.stem: path for path in Path(__file__).parent.glob("*.nab")}


def define(task, options):
    if task == "hello":
        return nablam.compile(HELLO, options.backend, options.ad)
    if task not in TASKS:
        raise ValueError(f"there is no task {task!r}")
    return nablam.load(TASKS[task], options.backend, options.ad)


def arguments(function, given):
    """The parameters in the files are named after the fields of the input."""
    fields = {name.lower(): np.array(value) if isinstance(value, list) else value for name, value in given.items()}
    if "start" in fields:
        fields["start"] = tuple(given["start"])
    return [fields[name] for name in inspect.signature(function).parameters]


def evaluate(module, task, name, given):
    function = getattr(module, name)
    values, limits = ([given], {}) if task == "hello" else (arguments(function, given), given)
    function.prepare(*values)
    timings, spent = [], 0
    while len(timings) < max(1, limits.get("min_runs", 1)) or spent < limits.get("min_seconds", 0) * 1e9:
        start = time.perf_counter_ns()
        output = function(*values)
        timings.append({"name": "evaluate", "nanoseconds": time.perf_counter_ns() - start})
        spent += timings[-1]["nanoseconds"]
    if (task, name) == ("gmm", "jacobian"):
        output = dict(zip(["alpha", "mu", "q", "l"], output, strict=True))
    return {"output": output, "timings": timings}


def answer(message, modules, options):
    try:
        match message["kind"]:
            case "start":
                return {"tool": "nablam", "config": vars(options)}
            case "define":
                modules[message["module"]] = define(message["module"], options)
                return {"success": True}
            case "evaluate":
                task = message["module"]
                return {"success": True} | evaluate(modules[task], task, message["function"], message["input"])
    except Exception as failure:  # The eval decides whether to go on.
        return {"success": False, "error": f"{type(failure).__name__}: {failure}"}
    return {}


def as_json(response):
    try:
        return json.dumps(response, default=np.ndarray.tolist, allow_nan=False)
    except ValueError:
        return json.dumps({"id": response["id"], "success": False, "error": "JSON cannot hold the inf or nan in this"})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["c", "interp"], default="c")
    parser.add_argument("--ad", default="auto")
    options, modules = parser.parse_args(), {}
    for line in sys.stdin:
        message = json.loads(line)
        print(as_json({"id": message["id"]} | answer(message, modules, options)), flush=True)


if __name__ == "__main__":
    main()
