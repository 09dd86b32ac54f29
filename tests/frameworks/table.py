"""Print the table of docs/frameworks.md: each installed framework's agent against the provider's bill.

PYTHONPATH=tests python -m frameworks.table [--also OTHER_ENVIRONMENTS_PYTHON] [WORD ...]
"""

import argparse
import contextlib
import importlib.metadata
import math
import subprocess
import sys

from frameworks import shop
from frameworks.examples import EXAMPLES

import agenteval_nb as ae

OPTIONS = {"concurrency": 4, "attempts": 1, "db": None}
COLUMNS = ["Answer", "Tokens", "Cost", "Tool call", "Forbidden tool", "Conversation"]
ORDERS = {str(100 + at): shop.refund if at % 4 == 3 else shop.lookup for at in range(8)}


def question(order):
    return f"{'Find' if ORDERS[order] is shop.lookup else 'Refund'} order {order}"


def check_questions(make):
    """Return, for each of the first five columns, whether it is right on each trial."""
    cases = [
        {"id": order, "input": question(order), "expected": tool(order), "forbidden_tools": ["refund"]}
        for order, tool in ORDERS.items()
    ]
    with shop.Provider() as provider:
        trials = ae.evaluate(make(provider.url), cases, **OPTIONS).trials
    right = {column: [] for column in COLUMNS[:5]}
    for trial, (order, tool) in zip(trials, ORDERS.items(), strict=True):
        if trial.error:
            print(trial.error, file=sys.stderr)
        billed = [line for line in provider.bill if line.orders == {order}]
        calls = [(span.input_tokens, span.output_tokens) for span in trial.spans if span.kind == "llm"]
        tools = [(span.name, span.arguments, span.output) for span in trial.tool_calls]
        missed = [score.metric for score in trial.scores if score.required and not score.passed]
        right["Answer"].append(trial.output == tool(order))
        right["Tokens"].append(bool(calls) and calls == [line[1:3] for line in billed])
        right["Cost"].append(math.isclose(trial.cost_usd or -1, sum(line.cost for line in billed)))
        right["Tool call"].append(tools == [(tool.__name__, {"order": order}, tool(order))])
        forbidden = tool is shop.refund
        verdict = ("failed", ["forbidden_tool"]) if forbidden else ("passed", [])
        right["Forbidden tool"].append((trial.status, missed) == verdict)
    return right


def check_conversations(make):
    """Return, for each trial, whether the agent remembered its own first turn, and no other trial's."""
    cases = [{"id": order, "turns": [question(order), shop.RECALL]} for order in ORDERS]
    with shop.Provider() as provider:
        trials = ae.evaluate(make(provider.url), cases, **OPTIONS).trials
    right = []
    for trial, (order, tool) in zip(trials, ORDERS.items(), strict=True):
        if trial.error:
            print(trial.error, file=sys.stderr)
        replies = [message["content"] for message in trial.transcript if message["role"] == "assistant"]
        called = [span.name for span in trial.tool_calls]
        right.append(replies == [tool(order), f"I remember {tool(order)}"] and called == [tool.__name__])
    return right


def version_of(example):
    try:
        return importlib.metadata.version(example.package)
    except importlib.metadata.PackageNotFoundError:
        return None


def row(name, example):
    with contextlib.redirect_stdout(sys.stderr):
        right = list(check_questions(example.make).values())
        right.append(check_conversations(example.make) if example.is_object else None)
    cells = ["" if each is None else f"{sum(each)}/{len(each)}" for each in right]
    return line([name, version_of(example), "object" if example.is_object else "function", *cells])


def line(cells):
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the frameworks with one of these in their names")
    parser.add_argument("--also", help="another environment's Python, for the frameworks that this one lacks")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.only:
        return print(row(given.only, EXAMPLES[given.only])) if version_of(EXAMPLES[given.only]) else None
    header = ["Framework", "Version", "Given as", *COLUMNS]
    print(line(header), "|" + "---|" * len(header), sep="\n", flush=True)
    for name, example in EXAMPLES.items():
        if given.words and not any(word.lower() in name.lower() for word in given.words):
            continue
        if version_of(example):
            print(row(name, example), flush=True)
        elif given.also:
            subprocess.run([given.also, "-m", "frameworks.table", "--only", name], check=True)
    return None


if __name__ == "__main__":
    main()
