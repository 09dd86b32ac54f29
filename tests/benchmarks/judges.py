"""Time what a scorer adds to a trial when the agent and the judge's model answer at once.

python tests/benchmarks/judges.py
"""

import time

import agenteval_nb as ae

TRIALS = 5_000
RUBRIC = ae.make_rubric("good", "The reply is good.")


def complete(prompt):
    return f"The prompt has {len(prompt)} characters.\nVerdict: A"


async def complete_async(prompt):
    return complete(prompt)


SCORERS = {
    "none": [],
    "a plain scorer": [lambda output: True],
    "a rubric judge": [ae.LLMRubricEvaluator("judge", RUBRIC, complete)],
    "an async rubric judge": [ae.LLMRubricEvaluator("judge", RUBRIC, complete_async)],
}


def cpu_seconds(scorers):
    cases = [{"input": f"q{n}", "expected": f"q{n}"} for n in range(TRIALS)]
    began = time.process_time()
    results = ae.evaluate(str, cases, attempts=1, scorers=scorers, db=None)
    seconds = time.process_time() - began
    assert all(score.passed for score in results.trials[-1].scores)
    return seconds


def main():
    for name, scorers in SCORERS.items():
        print(f"{name:24}{min(cpu_seconds(scorers) for _ in range(3)) / TRIALS * 1e6:7.1f} µs of CPU a trial")


if __name__ == "__main__":
    main()
