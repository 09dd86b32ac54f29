"""Runs that the tests of the views share."""

import json
import zlib

import agenteval_nb as ae
from agenteval_nb.cli.demo_agent import agent_v1, agent_v2

MARKUP = '<img src=x onerror="window.hacked=1"></script><b>$5 and $10</b>'
KEY = "sk-abcdefghijklmnop0123456789"


def hard(version=1):
    agent = agent_v1 if version == 1 else agent_v2
    return ae.evaluate(agent, "hard", name=f"rules-v{version}", attempts=1, progress=False)


def shop(cases=60, **options):
    """Three attempts a case. Refunds always fail, and in each tenth case attempt 2 gets the wrong order."""

    def row(number, attempt):
        refund, slip = number % 4 == 0, number % 10 == 1 and attempt == 2
        call = {
            "id": "1",
            "function": {"name": "get_order", "arguments": json.dumps({"order": number + slip})},
        }
        answer = f"order {number} is {'lost' if refund or slip else 'shipped'}"
        return {
            "id": number,
            "attempt": attempt,
            "expected": f"order {number} is shipped",
            "tags": ["refund" if refund else "status"],
            "region": "north" if number % 2 else "south",
            "latency_ms": 100.0 + 7 * number + attempt,
            "cost_usd": 0.001 * number,
            "messages": [
                {"role": "user", "content": f"Where is order {number}?"},
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "1", "content": json.dumps({"depot": f"depot-{number}-x"})},
                {"role": "assistant", "content": answer},
            ],
        }

    def judge(output):
        return "shipped" in output or zlib.crc32(output.encode()) % 3 == 0

    rows = [row(number, attempt) for number in range(1, cases + 1) for attempt in (1, 2, 3)]
    return ae.evaluate_recorded(rows, scorers=[judge], name="shop", progress=False, **options)


def hostile(text=f"{MARKUP} {KEY}", right=False):
    """A run with `text` in every field that a user can write."""

    def agent(question):
        with ae.llm_call(text) as call:
            call.tokens(10, 2)
        ae.traced(lambda **_: text, text)(**{text: text})
        if question.endswith("0"):
            raise ValueError(text)
        return text if right else f"{text} not"

    def scorer(output):
        return ae.Score(text, 0.5, explanation=text)

    cases = [
        {
            "id": f"{n} {text}",
            "input": f"{text} {n}",
            "expected": text,
            "tags": [text],
            "metadata": {text: text},
        }
        for n in range(3)
    ]
    return ae.evaluate(agent, cases, scorers=[scorer], name=text, model=text, attempts=2, progress=False)


def many_tags(cases=2000):
    rows = [
        {"input": f"q{n}", "expected": "a", "output": "ab"[n % 7 == 0], "tags": [f"topic-{n % 500}"]}
        for n in range(cases)
    ]
    return ae.evaluate_recorded(rows, progress=False)


def long_output():
    filler = "All work and no play. " * 24_000
    row = {"input": "Copy it.", "expected": f"{filler}apples {filler}", "output": f"{filler}quince {filler}"}
    return ae.evaluate_recorded([row], progress=False)


def crowded():
    """A run whose report and first page are as large as they get: wide characters in long, many fields."""
    text = "😀<&>" * 500
    scorers = [lambda output, n=n: ae.Score(f"{n} {text}", 0.5, explanation=text) for n in range(30)]

    def agent(question):
        raise ValueError(f"{question}\n" * 3)

    cases = [
        {"id": f"{n} {text}", "input": f"{n} {text}", "expected": text, "tags": [f"{n} {text}"]}
        for n in range(60)
    ]
    return ae.evaluate(agent, cases, scorers=scorers, name=text, attempts=1, progress=False)


def right_to_left():
    rows = [
        {"input": "ما هي عاصمة مصر؟", "expected": "العاصمة هي القاهرة.", "output": "العاصمة هي الإسكندرية."},
        {"input": "מהי בירת צרפת?", "expected": "פריז", "output": "ליון"},
    ]
    return ae.evaluate_recorded([{**row, "tags": ["جغرافيا"]} for row in rows], name="تقييم", progress=False)


def no_failures():
    return ae.evaluate(str.upper, [{"input": "hi", "expected": "HI"}], progress=False)


def tau_bench(data):
    rows = [
        {"id": run["task_id"], "attempt": run["trial"], "messages": run["traj"], "reward": run["reward"]}
        for run in json.loads((data / "tau-bench" / "gpt-4o-airline.json").read_text())
    ]
    return ae.evaluate_recorded(
        rows, score_columns=["reward"], pass_on=["reward"], name="airline", progress=False
    )


def gsm8k(data, system):
    lines = (data / "gsm8k" / "example_model_solutions.jsonl").read_text().splitlines()
    rows = [
        {
            "input": row["question"],
            "expected": row["ground_truth"].rpartition("A: ")[2],
            "output": row[system]["solution"],
            "tags": [f"{min(row['ground_truth'].count(chr(10)), 6)} steps"],
        }
        for row in map(json.loads, lines)
    ]
    return ae.evaluate_recorded(rows, extract=r"A: (.*)", name=system, progress=False)


def spam():
    """A classifier that misses every other spam."""
    rows = [
        {
            "input": f"mail {n}",
            "expected": "ham" if n % 5 else "spam",
            "output": "spam" if n % 10 == 5 else "ham",
        }
        for n in range(40)
    ]
    return ae.evaluate_recorded(rows, progress=False)


def graded(less=0):
    """A run with no pass rate, a metric on which lower is better, and cases that share documents."""
    cases = [
        {"input": n, "tags": ["long" if n % 2 else "short"], "metadata": {"doc": n // 4}} for n in range(40)
    ]
    mistakes = ae.metric(lambda output: output, "mistakes", range=(0, None), better="lower")
    options = {"scorers": [mistakes], "clustered_by": "doc", "attempts": 1, "progress": False}
    return ae.evaluate(lambda n: 2 + 8 * (n % 2) + n % 3 - less, cases, **options)
