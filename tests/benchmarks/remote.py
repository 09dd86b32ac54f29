"""Time HTTP targets beside a bare aiohttp loop, and runs on a Dask cluster. All on loopback.

python tests/benchmarks/remote.py
"""

import asyncio
import contextlib
import logging
import subprocess
import sys

import aiohttp
from harness import best, print_table, seconds

import agenteval_nb as ae

SERVER = """
import asyncio
from aiohttp import web
async def answer(request):
    asked = await request.json()
    await asyncio.sleep(0.05)
    return web.json_response({"output": asked["input"], "trace": {}})
async def main():
    app = web.Application()
    app.router.add_post("/", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()
asyncio.run(main())
"""


def echoes(count):
    return [{"input": str(i), "expected": str(i)} for i in range(count)]


def http_rows(count=5000, at_once=128):
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        try:
            url, cases = f"http://127.0.0.1:{int(server.stdout.readline())}/", echoes(count)

            async def bare():
                async def lane(session, rows):
                    for row in rows:
                        async with session.post(url, json={"input": row["input"], "case_id": 1}) as reply:
                            assert (await reply.json())["output"] == row["expected"]

                async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
                    rows = iter(cases)
                    await asyncio.gather(*(lane(session, rows) for _ in range(at_once)))

            suite = ae.TestSuite(name="bench", cases=cases)
            ours = best(lambda: ae.run_live_suite(suite, ae.HTTPTarget(url), max_workers=at_once).check())
            theirs = best(lambda: asyncio.run(bare()))
        finally:
            server.kill()
    what = f"{count:,} HTTP calls of 50 ms, {at_once} at once"
    yield what, seconds(ours), f"{ours / theirs:.2f}× a bare aiohttp loop", "1.3× at most"


@contextlib.contextmanager
def cluster(workers):
    from distributed import Client

    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with Client(n_workers=workers, threads_per_worker=1, **settings) as client:
        ae.evaluate(str, echoes(200), executor=client)
        yield client


def cluster_rows():
    def busy(question):
        sum(i * i for i in range(400_000))
        return question

    cases, many = echoes(400), echoes(100_000)
    with cluster(1) as client:
        one = best(lambda: ae.evaluate(busy, cases, attempts=1, executor=client).check())
    with cluster(2) as client:
        two = best(lambda: ae.evaluate(busy, cases, attempts=1, executor=client).check())
        instant = best(lambda: ae.evaluate(str, many, attempts=1, executor=client))
    yield (
        "400 CPU-bound trials on two Dask workers",
        seconds(two),
        f"{one / two:.2f}× faster than on one",
        "1.7×",
    )
    yield (
        "100,000 instant trials on Dask",
        seconds(instant),
        f"{instant / 100:.3f} ms a trial",
        "0.2 ms at most",
    )


def main():
    print_table(["what", "time", "result", "target"], [*http_rows(), *cluster_rows()])


if __name__ == "__main__":
    main()
