"""Each message of a long trace is kept once, and spans still give whole prompts."""

import json
import pickle
import random
import string
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agenteval_nb as ae
from agenteval_nb.model.prompts import PromptPool

STEPS, LENGTH = 60, 400


def talker(sent, said=None):
    def agent(question):
        chance, history = random.Random(question), [{"role": "user", "content": question}]
        for step in range(STEPS):
            reply = said or "é\n" + "".join(chance.choices(string.ascii_lowercase + " ", k=LENGTH))
            with ae.llm_call("gpt-4o-mini") as call:
                call.record(history[-40:] if step > 50 else history, reply)
                sent.append(hash(call.span.input))
            history += [{"role": "assistant", "content": reply}, {"role": "user", "content": f"step {step}"}]
        return "done"

    return agent


texts = st.text('ab"[]{}, \\\né', max_size=60)
histories = st.lists(st.fixed_dictionaries({"role": st.just("user"), "content": texts}), max_size=5)


@given(
    st.lists(
        st.tuples(histories, st.sampled_from([(",", ":"), (", ", ": "), (" ,", ":")]), st.booleans(), texts)
    )
)
def test_any_prompts_read_back_as_they_were(steps):
    pool, history, plain, kept = PromptPool(), [], "", []
    for added, separators, is_plain, junk in steps:
        history, plain = (history if len(junk) % 4 else history[1:]) + added, plain + junk
        text = (
            plain
            if is_plain
            else json.dumps(history, separators=separators, ensure_ascii=False) + junk[:1] * (len(junk) > 50)
        )
        kept.append((text, pool.share(text, [message["content"] for message in history])))
    assert [prompt.text() for _, prompt in kept] == [text for text, _ in kept]


def test_memory_and_disk_grow_with_the_distinct_text(tmp_path):
    sent, cases = [], [{"input": str(n)} for n in range(20)]
    ae.evaluate(talker([]), cases[:1], attempts=1, db=tmp_path / "warm.db")
    tracemalloc.start()
    results = ae.evaluate(talker(sent), cases, attempts=1, concurrency=1, db=tmp_path / "runs.db")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    distinct = len(cases) * STEPS * LENGTH
    assert held < 5 * distinct
    assert results.save(tmp_path / "run.json").stat().st_size < 2 * distinct
    for run in (results, ae.load(tmp_path / "runs.db"), ae.load(tmp_path / "run.json")):
        assert [hash(span.input) for trial in run.trials for span in trial.spans] == sent
    assert [hash(text) for text in results.to_arrow("spans")["input"].to_pylist()] == sent
    packed = pickle.dumps(results.trials[0].spans)
    assert len(packed) < 3 * STEPS * LENGTH and pickle.loads(packed) == results.trials[0].spans


def test_shared_messages_are_masked_and_redacted(tmp_path):
    said = f"Write to ann@example.com with the key sk-{'a1B2c3D4' * 4}, as we agreed on the phone last week."
    results = ae.evaluate(
        talker([], said), [{"input": "q"}], attempts=1, redact=True, db=tmp_path / "runs.db"
    )
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"ann@" not in stored and b"a1B2" not in stored
    for run in (results, ae.load(tmp_path / "runs.db")):
        assert json.loads(run.trials[0].spans[9].input)[1]["content"].startswith(
            "Write to [EMAIL] with the key [SECRET]"
        )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pieces": [["a", 999, "b"]]}, "not there"),
        ({"pieces": []}, "a start and a stop"),
        ({"of_span": 3}, "valid list"),
        ({"pieces": ["x" * 2**20], "of_span": [[",", [0, 1] * 300]] * STEPS}, "which is the limit"),
    ],
)
def test_damaged_prompts_are_refused(tmp_path, change, words):
    path = ae.evaluate(talker([]), [{"input": "q"}], attempts=1, db=None).save(tmp_path / "run.json")
    plain = json.loads(path.read_bytes())
    plain["trials"]["prompts"].update(change)
    path.write_text(json.dumps(plain))
    with pytest.raises(ae.InputError, match=f"trials.prompts.*{words}"):
        ae.load(path)


def test_a_tools_result_reads_like_its_arguments():
    look = ae.traced(lambda city: {"Oslo": {"degrees": 3}, "Lima": "warm"}[city], "look")
    trial = ae.evaluate(lambda q: [look("Oslo"), look("Lima")], [{"input": "q"}], attempts=1).trials[0]
    assert [call.result for call in trial.tool_calls] == [{"degrees": 3}, "warm"]
