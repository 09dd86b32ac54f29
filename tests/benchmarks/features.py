"""Time each feature through the call that users make, at several sizes and shapes.

    python tests/benchmarks/features.py [--sizes 100 10000 1000000] [WORD ...]

Only features whose name has one of the words are timed. Each cell is one first call, on a fresh run.
"""

import argparse
import asyncio
import functools
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import yaml
from harness import print_table, seconds

import agenteval_nb as ae

sys.path.append(str(Path(__file__).parents[1]))

from server.process import TOKEN, Server

LARGE = 100_000  # above this, only short answers without spans, and only features that suit the size
PADDING = " lorem ipsum dolor sit amet" * 185


class Workload:
    """Cases, an agent and recorded answers of one size and shape."""

    def __init__(self, size, shape, folder, server):
        self.server = server
        self.size, self.traced, self.folder = size, shape == "spans", Path(folder)
        self.padding = PADDING if shape == "5 kB" else ""
        self.cases = [
            {
                "input": f"question {i}",
                "expected": f"answer {i}{self.padding}",
                "category": f"tag {i % 50}",
                "level": i % 7,
            }
            for i in range(size)
        ]
        self.search = ae.traced(lambda query, limit: [query], "search")
        self._files = itertools.count()

    def agent(self, question):
        if self.traced:
            with ae.llm_call("gpt-4o-mini") as call:
                call.tokens(100 + int(question[9:]) % 900, 20 + len(question))
            self.search(question, limit=3)
            self.search(question[9:], limit=1)
        return f"{'wrong' if question.endswith('7') else 'answer'} {question[9:]}{self.padding}"

    async def async_agent(self, question):
        return self.agent(question)

    def run(self, **options):
        return ae.evaluate(self.agent, self.cases, attempts=1, progress=False, **{"db": None, **options})

    @functools.cached_property
    def finished(self):
        return self.run(db=self.folder / "finished.db")

    def fresh(self):
        """Return results on which nothing but the trials table has been worked out."""
        results = ae.Results(self.finished._record, self.finished._origin)
        results.to_arrow()
        return results

    @functools.cached_property
    def recorded(self):
        return pd.DataFrame([{**case, "output": self.agent(case["input"])} for case in self.cases])

    @functools.cached_property
    def pushed(self):
        return self.finished.push(self.server.url, TOKEN)

    def served(self, *requests):
        """Return a call that asks for the run's page, or makes its explorer's requests."""
        bodies = list(map(json.dumps, requests)) or [None]
        path = f"/runs/{self.pushed}"
        return lambda: [self.server.ask(path, body) for body in bodies]

    def path(self, suffix):
        return self.folder / f"{next(self._files)}.{suffix}"

    def file(self, suffix):
        path, frame = self.path(suffix), pd.DataFrame(self.cases)
        writers = {
            "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
            "json": lambda: path.write_text(json.dumps(self.cases)),
            "csv": lambda: frame.to_csv(path, index=False),
            "tsv": lambda: frame.to_csv(path, index=False, sep="\t"),
            "parquet": lambda: frame.to_parquet(path),
            "xlsx": lambda: frame.to_excel(path, index=False),
            "yaml": lambda: path.write_text(
                yaml.dump(self.cases, Dumper=getattr(yaml, "CDumper", yaml.Dumper))
            ),
        }
        writers[suffix]()
        return path

    def suite(self, **fields):
        cases = [
            ae.TestCase(id=i, input=c["input"], expected=c["expected"], **fields)
            for i, c in enumerate(self.cases)
        ]
        spans = [
            {"tool_name": "search", "attributes": {"tool_args": {"query": "q", "limit": n}}} for n in (3, 1)
        ]
        trace = {"spans": spans * self.traced, "total_latency_ms": 5}
        samples = [
            ae.EvaluationSample(case_id=i, output=o, trace=trace)
            for i, o in enumerate(self.recorded["output"])
        ]
        return ae.TestSuite(name="bench", cases=cases), samples


def command(*arguments):
    line = [Path(sys.executable).with_name("agenteval-nb"), *arguments]
    return functools.partial(subprocess.run, line, check=True, capture_output=True)


def edit(cases, path):
    edited = cases.update(1, expected="other")
    return edited.diff(cases), edited.save(path)


def features():
    """Yield each feature's name, whether it suits a million trials, and a set-up that returns the call."""
    partial = functools.partial
    judge = ae.LLMRubricEvaluator("judge", ae.FACTUALITY, lambda prompt: "Verdict: A")
    yield "Eval", True, lambda w: partial(ae.Eval, "x", w.cases, w.agent, [ae.equals], print_results=False)
    yield "evaluate", True, lambda w: w.run
    yield "evaluate, db", True, lambda w: partial(w.run, db=w.path("db"))
    yield "evaluate, db, redact", False, lambda w: partial(w.run, db=w.path("db"), redact=True)
    yield "aevaluate", True, lambda w: lambda: asyncio.run(ae.aevaluate(w.async_agent, w.cases, attempts=1))
    yield "start", False, lambda w: lambda: ae.start(w.agent, w.cases, attempts=1).wait()
    yield "evaluate_recorded", True, lambda w: partial(ae.evaluate_recorded, w.recorded)
    yield "evaluate_suite", False, lambda w: partial(ae.evaluate_suite, *w.suite(required_tools=["search"]))
    yield (
        "run_live_suite",
        False,
        lambda w: partial(ae.run_live_suite, w.suite()[0], ae.PythonTarget(w.agent)),
    )
    for suffix in ("jsonl", "json", "csv", "tsv", "parquet", "yaml", "xlsx"):
        yield (
            f"read .{suffix}",
            suffix not in ("yaml", "xlsx"),
            lambda w, s=suffix: partial(ae.load_cases, w.file(s)),
        )
    scorers = {
        "levenshtein": ae.levenshtein,
        "squad_match": ae.squad_match,
        "of (case, trial)": lambda case, trial: trial.output == case.expected,
        "text.starts_with": ae.scorers.text.starts_with,
        "trajectory.no_redundant_tool_calls": ae.scorers.trajectory.no_redundant_tool_calls,
        "rubric judge, instant model": judge,
        "metric": ae.metric(lambda output: len(output), range=(0, None)),
        "choice_match": lambda output: ae.choice_match(output, "B"),
    }
    for name, scorer in scorers.items():
        yield f"evaluate, scorer {name}", False, lambda w, s=scorer: partial(w.run, scorers=[s])
    yield "evaluate, environment", False, lambda w: partial(w.run, environment=lambda case: [])
    yield "evaluate, clustered_by", False, lambda w: lambda: w.run(clustered_by="level").report()
    yield (
        "evaluate, baseline, stop_early",
        False,
        lambda w: partial(w.run, baseline=w.fresh(), stop_early=True),
    )
    yield (
        "sweep of 3",
        False,
        lambda w: partial(ae.sweep, dict.fromkeys("abc", w.agent), w.cases, attempts=1, db=None),
    )
    first = {"choose": lambda input, first, second: "first", "db": None}
    yield "pairwise", False, lambda w: partial(ae.pairwise, w.fresh(), w.fresh(), **first)
    ranked = {"relevant_docs": [[3, 40]], "retrieved_docs": [list(range(10))]}
    yield (
        "retrieval",
        False,
        lambda w: partial(
            ae.evaluate_recorded,
            w.recorded.assign(**{k: v * w.size for k, v in ranked.items()}),
            scorers=[ae.retrieval()],
        ),
    )
    yield "cases: update, diff, save", False, lambda w: partial(edit, ae.load_cases(w.cases), w.path("jsonl"))
    yield "load from a database", True, lambda w: partial(ae.load, w.finished._origin.db, w.finished.id)
    yield "load .json", False, lambda w: partial(ae.load, w.finished.save(w.path("json")))
    yield "history", True, lambda w: partial(ae.history, w.finished._origin.db)
    yield "rescore", False, lambda w: partial(w.fresh().rescore, [ae.equals], db=None)
    for name in (
        "breakdown",
        "metrics",
        "reliability",
        "slices",
        "failure_groups",
        "to_pandas",
        "_repr_html_",
    ):
        yield name.replace("_repr_html_", "display"), True, lambda w, n=name: getattr(w.fresh(), n)
    yield "to_pandas, spans", False, lambda w: partial(w.fresh().to_pandas, "spans")
    yield "where", True, lambda w: partial(lambda r: r.where(tag="tag 1").pass_rate, w.fresh())
    yield "check", True, lambda w: partial(w.fresh().check, min_pass_rate=0.5)
    yield (
        "compare, displayed",
        True,
        lambda w: partial(lambda a, b: a.compare(b)._repr_html_(), w.fresh(), w.fresh()),
    )
    yield "leaderboard of 3", True, lambda w: partial(ae.leaderboard, {n: w.fresh() for n in "abc"})
    yield "calibrate", True, lambda w: partial(w.fresh().calibrate, "exact_match", {1: True, 8: False})
    yield "explore", True, lambda w: w.fresh().explore
    yield "plot.latency", True, lambda w: w.fresh().plot.latency
    for suffix in ("json", "csv", "parquet", "xml", "md", "html", "ipynb"):
        yield (
            f"save .{suffix}",
            suffix in ("csv", "parquet", "html"),
            lambda w, s=suffix: partial(w.fresh().save, w.path(s)),
        )
    yield (
        "command run",
        False,
        lambda w: command(
            "run",
            "--agent",
            "builtins:str",
            "--cases",
            w.file("jsonl"),
            "--db",
            w.path("db"),
            "--attempts",
            "1",
        ),
    )
    yield "command report", False, lambda w: command("report", "--db", w.finished._origin.db)
    yield "command list", False, lambda w: command("list", "--db", w.finished._origin.db)
    yield "command gate", False, lambda w: command("gate", w.finished._origin.db, "--min-pass-rate", "0.5")
    yield "server: push", True, lambda w: partial(w.finished.push, w.server.url, TOKEN)
    yield "server: load", True, lambda w: partial(ae.load, w.server.url, w.pushed, token=TOKEN)
    yield "server: open a run", True, lambda w: w.served()
    yield "server: first failures", True, lambda w: w.served({"op": "overview"}, {"op": "trials"})


def column(size, shape, chosen):
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        workload = Workload(size, shape, folder, server)
        for name, suits_large, set_up in chosen:
            if size > LARGE and not suits_large:
                yield ""
                continue
            call = set_up(workload)
            began = time.perf_counter()
            try:
                result = call()
            except ae.InputError as error:
                assert "limit" in str(error), error
                yield "over the limit"
                continue
            taken = seconds(time.perf_counter() - began)
            print(f"{size:,} {shape}, {name}: {taken}", file=sys.stderr)
            yield taken
            del result, call


def main(sizes=(100, 10_000, 1_000_000), words=()):
    chosen = [feature for feature in features() if not words or any(word in feature[0] for word in words)]
    list(column(20, "spans", chosen))  # so that no cell pays for an import
    shapes = [
        (size, shape)
        for size in sizes
        for shape in (["short"] if size > LARGE else ["short", "5 kB", "spans"])
    ]
    columns = [list(column(size, shape, chosen)) for size, shape in shapes]
    print_table(
        ["feature", *(f"{size:,} {shape}" for size, shape in shapes)], zip([f[0] for f in chosen], *columns)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 10_000, 1_000_000])
    arguments = parser.parse_args()
    main(arguments.sizes, arguments.words)
