"""Time what tracing adds: to a call of an SDK, to a watched function, and reading exported traces.

python tests/benchmarks/tracing.py

The targets: recording adds under 0.5 ms to a model call, and watching adds under 2 µs to an unsampled
call and under 50 µs to a sampled one, however many came before it.
"""

import contextlib
import inspect
import json
import multiprocessing
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

from harness import best, print_table, seconds

import agenteval_nb as ae
from agenteval_nb.tracing.http.capture import uncaptured

sys.path.insert(0, str(Path(__file__).parents[1]))
from integrations.provider import KEY, Provider, Say, user

CALLS = 400


def serve(pipe):
    """The server has a process of its own, and answers at once unless it is asked to pace a stream."""
    provider = Provider()
    text = "A reply of twenty pieces, each of three letters. " + "x" * 11
    provider.default = lambda body: Say(text, gap=0.0002 * (body.get("user") == "paced"))
    pipe.send(provider.url)
    threading.Event().wait()


def paired(call, client, ways, **options):
    """Return the median seconds of a call in a trial, made in each way. They take turns, to share noise."""
    times = [[] for _ in ways]

    def turns(question):
        for way, own in list(zip(ways, times))[:: 1 if question % 2 else -1]:
            with way():
                began = time.perf_counter()
                yield client
                own.append(time.perf_counter() - began)

    def sync_agent(question):
        return len([call(client) for client in turns(question)])

    async def async_agent(question):
        return len([await call(client) for client in turns(question)])

    agent = async_agent if inspect.iscoroutinefunction(client.close) else sync_agent

    ae.evaluate(
        agent, [{"input": n} for n in range(CALLS)], attempts=1, concurrency=1, progress=False, **options
    )
    assert len(times[-1]) == CALLS
    return [statistics.median(own) for own in times]


def sdk_rows(url, folder):
    import anthropic
    import openai

    gpt, claude = openai.OpenAI(base_url=url, api_key=KEY), anthropic.Anthropic(base_url=url, api_key=KEY)
    awaited = openai.AsyncOpenAI(base_url=url, api_key=KEY)
    chat = {"model": "gpt-4o-mini", "messages": user("What is 2 + 2?")}
    long = {**chat, "messages": user("Some words. " * 200) * 40}
    message = {**chat, "model": "claude-haiku-4-5", "max_tokens": 50}
    usage = {"include_usage": True}
    calls = {
        "OpenAI chat": (gpt, lambda c: c.chat.completions.create(**chat)),
        "OpenAI chat, async": (awaited, lambda c: c.chat.completions.create(**chat)),
        "OpenAI chat, 100 kB prompt": (gpt, lambda c: c.chat.completions.create(**long)),
        "OpenAI chat stream": (gpt, lambda c: list(c.chat.completions.create(**chat, stream=True))),
        "OpenAI chat stream, 0.2 ms between events": (
            gpt,
            lambda c: list(c.chat.completions.create(**chat, stream=True, user="paced")),
        ),
        "The same, where the caller asks for usage": (
            gpt,
            lambda c: list(
                c.chat.completions.create(**chat, stream=True, user="paced", stream_options=usage)
            ),
        ),
        "OpenAI responses": (gpt, lambda c: c.responses.create(model="gpt-4o-mini", input="What is 2 + 2?")),
        "Anthropic messages": (claude, lambda c: c.messages.create(**message)),
        "Anthropic stream": (claude, lambda c: list(c.messages.create(**message, stream=True))),
    }
    for name, (client, call) in calls.items():
        plain, recorded = paired(call, client, [uncaptured, contextlib.nullcontext])
        (replayed,) = paired(call, client, [contextlib.nullcontext], cache=folder / "cache.db")
        added = f"{(recorded - plain) * 1e6:.0f} µs"
        yield name, seconds(plain), added, f"{recorded / plain:.2f}×", seconds(replayed)


def answer(question):
    return question


@ae.traced
def look_up(order):
    return "shipped"


def answer_with_steps(question):
    with ae.llm_call("gpt-4o-mini") as call:
        call.tokens(120, 15)
    return look_up(question)


def each(function, calls):
    began = time.perf_counter()
    for _ in range(calls):
        function("What is 2 + 2?")
    return (time.perf_counter() - began) / calls * 1e6


def typical(function, calls):
    times, clock = [], time.perf_counter
    for _ in range(calls):
        began = clock()
        function("What is 2 + 2?")
        times.append(clock() - began)
    return statistics.median(times) * 1e6


def monitor_rows(folder):
    bare = min(each(answer, 200_000) for _ in range(3))
    unsampled = ae.monitor.Monitor(folder / "none.db", sample_rate=0).watch(answer)
    yield "unsampled", f"{min(each(unsampled, 200_000) for _ in range(3)) - bare:.2f} µs", "", ""
    stepped = ae.monitor.Monitor(folder / "steps.db", sample_rate=1)
    added = typical(stepped.watch(answer_with_steps), 10_000) - typical(answer_with_steps, 10_000)
    stepped.flush()
    yield "sampled, with a model call and a tool", f"{added:.1f} µs", "", stepped.dropped
    monitor = ae.monitor.Monitor(folder / "all.db", sample_rate=1)
    watched = monitor.watch(answer)
    for block in range(10):
        began = time.process_time()
        added = typical(watched, 10_000) - bare
        monitor.flush()
        written = (time.process_time() - began) / 10_000 * 1e6
        label = f"samples {block * 10_000 + 1:,} to {(block + 1) * 10_000:,}"
        yield label, f"{added:.1f} µs", f"{written:.1f} µs", monitor.dropped
    assert len(ae.load(monitor.db).trials) == monitor.saved == 100_000 - monitor.dropped


def trace_rows(folder):
    said = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "What is 2 + 2?"}]}])
    chat = {
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.usage.input_tokens": 90,
        "gen_ai.input.messages": said,
    }
    kinds = [{}, chat, {"gen_ai.operation.name": "execute_tool"}, chat, {"http.method": "GET"}]
    for traces in (200, 2_000, 20_000):
        spans = [
            {"trace_id": trace, "span_id": n, "parent_span_id": n > 1 and 1, "name": "s", "attributes": kind}
            | {"start_time": n, "end_time": n + 1}
            for trace in range(1, traces + 1)
            for n, kind in enumerate(kinds, 1)
        ]
        (folder / "traces.json").write_text(json.dumps(spans))
        took = best(lambda: ae.load_traces(folder / "traces.json", progress=False), 2)
        yield f"{len(spans):,}", seconds(took), f"{took / len(spans) * 1e6:.0f} µs"


def main():
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)
    server.start()
    with tempfile.TemporaryDirectory() as name:
        print_table(["Call", "Not recorded", "Added", "Ratio", "Replayed"], sdk_rows(ours.recv(), Path(name)))
        server.terminate()
        print_table(
            ["Watched call", "Added (median)", "CPU with its write (mean)", "Dropped"],
            monitor_rows(Path(name)),
        )
        print_table(["Spans for load_traces", "Time", "Each"], trace_rows(Path(name)))


if __name__ == "__main__":
    main()
