"""A fingerprint changes with the code and settings that a callable reaches, and with nothing else."""

import json
import os
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pandas as pd
import pytest

import agenteval_nb as ae
from agenteval_nb._util.dependencies import MAX_PARTS
from agenteval_nb._util.fingerprint import changed_parts, fingerprint_of

CASES = [{"input": str(n), "expected": str(n)} for n in range(6)]
PAID = {"model": "m", "price": (1, 0), "attempts": 1, "concurrency": 1}
CLASS = """
class Agent:
    def __init__(self, model): self.model, self.calls = model, 0
    def __call__(self, q): self.calls += 1; return self.answer(q)
    def answer(self, q): return pay(q, self.model)
"""
FOLDER = "D = Path('data')\nD.mkdir(exist_ok=True)\n(D / 'r.json').write_text(VALUE)\n"
# Each is a cell with VALUE in it, and the name under which a change of that is reported.
EDITS = [
    ("PROMPT = VALUE\ndef agent(q): return pay(q, PROMPT)", "PROMPT"),
    ("PROMPT = VALUE\ndef ask(q): return pay(q, PROMPT)\ndef agent(q): return ask(q)", "PROMPT"),
    ("def ask(q): return pay(q, VALUE)\ndef agent(q): return ask(q)", "ask()"),
    ("def agent(q): return pay(q, VALUE)", "code"),
    ("def agent(q, style=VALUE): return pay(q)", "style"),
    ("def make(prompt): return lambda q: pay(q, prompt)\nagent = make(VALUE)", "prompt"),
    (CLASS + "agent = Agent(model=VALUE)", "self.model"),
    (CLASS + "agent = Agent(model=VALUE).answer", "self.model"),
    (CLASS + "agent = Agent('m')\nagent._steps = [Agent(VALUE)]", "(self.steps)"),
    (CLASS + "inner = Agent(VALUE)\ndef agent(q): return inner(q)", "inner.model"),
    ("class A:\n  MODEL = VALUE\n  def __call__(self, q): return pay(q)\nagent = A()", "A.MODEL"),
    ("def f(q, config): return pay(q, config)\nagent = partial(f, config={'model': VALUE})", "config"),
    ("C = {'m': VALUE, 'n': 0}\ndef agent(q): C['n'] += 1; return pay(q, C['m'])", "C['m']"),
    ("SHOTS = [{'role': 'user', 'content': VALUE}]\ndef agent(q): return pay(q, SHOTS)", "SHOTS"),
    ("P = VALUE\n@cache\ndef ask(q): return pay(q, P)\ndef agent(q): return ask(q)", "P"),
    ("P = VALUE\n@ae.traced\ndef agent(q): return pay(q, [P for _ in q])", "P"),
    ("def tool(): VALUE\nTOOLS = [tool]\ndef agent(q): return pay(q, TOOLS)", "TOOLS"),
    ("@dataclass(slots=True)\nclass S: m: str\ns = S(VALUE)\ndef agent(q): return pay(q, s)", "s.m"),
    ("class S(BaseModel): m: str\ns = S(m=VALUE)\ndef agent(q): return pay(q, s)", "s.m"),
    ("class Out(BaseModel): a: str = Field(description=VALUE)\ndef agent(q): return pay(q, Out)", "Out"),
    ("os.environ['A_MODEL'] = VALUE\ndef agent(q): return pay(q, os.getenv('A_MODEL'))", "A_MODEL"),
    ("Path('p.txt').write_text(VALUE)\ndef agent(q): return pay(q, Path('p.txt').read_text())", "p.txt"),
    ("T = string.Template(VALUE)\ndef agent(q): return pay(q, T)", "T.template"),
    ("C = frozendict(model=VALUE)\ndef agent(q): return pay(q, C)", "C"),
    ("style = VALUE\nT = t'Be {style}'\ndef agent(q): return pay(q, T)", "T.values"),
    ("fill = VALUE.format\ndef agent(q): return pay(fill(q))", "fill"),
    ("found = re.compile(VALUE).search\ndef agent(q): return pay(q, found(q))", "found"),
    ("look_up = {'a': VALUE}.get\ndef agent(q): return pay(q, look_up(q))", "look_up"),
    ("same = VALUE.__eq__\ndef agent(q): return pay(q, same(q))", "same"),
    ("pick = operator.itemgetter(VALUE)\ndef agent(q): return pay(q, pick)", "pick"),
    ("Path('r.json').write_text(VALUE)\ndef agent(q): return pay(q, Path('r.json').read_text())", "r.json"),
    ("Path('b.csv').write_text('x' * 2**21 + VALUE[:5])\ndef agent(q): return pay(q, 'b.csv')", "b.csv"),
    (FOLDER + "def agent(q): return pay(q, (D / 'r.json').read_text())", "r.json"),
    (FOLDER + "D = str(D)\ndef agent(q): return pay(q, f'{D}/r.json')", "r.json"),
    (FOLDER + "Path('r.json').touch()\ndef agent(q): return pay(q, 'r.json', 'data/r.json')", "r.json"),
]
IMPORTS = """
import operator, os, re, string, collections
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from pydantic import BaseModel, Field
import agenteval_nb as ae
def pay(question, *settings):
    with ae.llm_call() as call:
        call.tokens(10**6, 0)
    return question
"""


@pytest.fixture
def cell(monkeypatch):
    """Runs code as a notebook does: in one namespace, with no file."""
    monkeypatch.setenv("A_MODEL", "")
    names = {"__name__": "__main__"}

    def run(code, value=None, name="agent"):
        exec(compile(textwrap.dedent(code).replace("VALUE", repr(value)), "<cell>", "exec"), names)
        return names.get(name)

    run(IMPORTS)
    return run


@pytest.mark.parametrize(("code", "name"), EDITS)
def test_an_edited_agent_starts_a_new_run_and_the_same_one_resumes(cell, code, name):
    part = ae.evaluate(cell(code, "first wording"), CASES, max_cost=2, **PAID)
    other = ae.evaluate(cell(code, "second wording"), CASES, resume=True, **PAID)
    assert other.id != part.id and name in other.experiment.notes[0]
    assert other.experiment.version != part.experiment.version
    whole = ae.evaluate(cell(code, "first wording"), CASES, resume=True, **PAID)
    assert (whole.id, whole.status, len(ae.history())) == (part.id, "completed", 2)
    assert "wording" not in json.dumps(whole.experiment.fingerprints)


STATE = """
calls, log, seen, last, client = 0, [], {}, "", None
stats = collections.Counter()
class Memory:
    def __init__(self): self.items, self.count = [], 0
    def keep(self, item): self.items.append(Entry(item)); self.count += 1; self.latest = item
class Entry:
    def __init__(self, text): self.text = text
memory = Memory()
def note(text):
    global last
    last = text
def agent(q, history=[]):
    global calls, client
    calls, client = calls + 1, client or Entry(q)
    log.append(q); history.append(q); memory.keep(q)
    seen[q + str(calls)] = last
    stats["calls"] += 1
    note(q)
    return pay(q)
def scorer(output):
    stats[output] += len(log)
    return True
"""


def test_what_the_run_updates_blocks_neither_a_resume_nor_a_verdict(cell):
    agent, options = cell(STATE), {"scorers": [cell("", name="scorer")], "pass_on": "scorer", **PAID}
    runs = [ae.evaluate(agent, CASES, resume=True, max_cost=budget, **options) for budget in (2, 4, 6)]
    assert len({run.id for run in runs}) == 1 and runs[-1].status == "completed"
    again = ae.evaluate(agent, CASES, **options)
    assert again.experiment.changes_since(ae.load(id=runs[0].id).experiment) == ({}, {}, [])
    assert again.compare(runs[-1]).warnings == again.experiment.notes == []


def test_state_is_stored_before_the_run_ends(cell):
    stored, agent = [], cell(STATE)

    def watching(question):
        while question == "1" and not (os.path.exists(".agenteval/runs.db") and ae.history().trials.sum()):
            pass
        stored.extend([ae.load().experiment.fingerprints["the agent"]] if question == "1" else [])
        return agent(question)

    ae.evaluate(watching, CASES, **PAID)
    assert stored[0]["memory.count"] == "" != stored[0]["agent()"]


@pytest.mark.parametrize(
    ("code", "option", "words"),
    [
        ("BAR = VALUE\ndef g(output): return output >= BAR", "scorers", "(BAR)"),
        (
            "class G:\n  def __call__(s, output): return output >= s.bar\ng = G(); g.bar = VALUE",
            "scorers",
            "bar",
        ),
        ("N = VALUE\ndef g(output): return output + N[:0]", "extract", "(N)"),
        ("g = '(.)|' + VALUE", "extract", "extract"),
    ],
)
def test_a_changed_grader_gets_no_verdict(cell, code, option, words):
    def run(value):
        grader = cell(code, value, "g")
        deciding = {"scorers": {"g": grader}, "pass_on": "g"} if option == "scorers" else {"extract": grader}
        return ae.evaluate(str, CASES, **deciding)

    old, same, new = run("9"), run("9"), run("0")
    assert same.compare(old).warnings == []
    assert new.compare(old).verdict != "better" and words in " ".join(new.compare(old).warnings)


def test_a_judge_is_known_by_its_rubric_and_model_but_not_its_key():
    openai = pytest.importorskip("openai")

    def judge(criterion="right", model="a", key="one"):
        complete = ae.complete_with(openai.OpenAI(api_key=key), model)
        return fingerprint_of(ae.LLMRubricEvaluator("j", ae.make_rubric("j", criterion), complete))

    assert judge() == judge(key="two") and judge("kind") != judge() != judge(model="b")


def test_a_frameworks_agent_is_known_by_its_model_prompt_and_tools():
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.tools import StructuredTool
    from langchain_openai import ChatOpenAI

    def chain(model="a", system="Be brief.", described="Finds an order.", key="one"):
        tool = StructuredTool.from_function(lambda order: order, name="find", description=described)
        prompt = ChatPromptTemplate([("system", system), ("user", "{question}")])
        return fingerprint_of(prompt | ChatOpenAI(model=model, api_key=key).bind_tools([tool]))

    assert chain() == chain(key="two")
    assert all(chain(**{name: "other"}) != chain() for name in ("model", "system", "described"))


def test_settings_that_change_a_frameworks_loop_or_requests_are_changes():
    import agents
    from langchain_openai import ChatOpenAI
    from pydantic_ai import Agent

    def chat(**settings):
        return ChatOpenAI(api_key="one", **settings)

    checked = Agent("test")
    checked.output_validator(lambda answer: answer)
    pairs = [
        (Agent("test"), Agent("test", retries=4)),
        (Agent("test", end_strategy="early"), Agent("test", end_strategy="exhaustive")),
        (Agent("test"), checked),
        (agents.Agent("a"), agents.Agent("a", tool_use_behavior="stop_on_first_tool")),
        (agents.Agent("a"), agents.Agent("a", reset_tool_choice=False)),
        (chat(), chat(stop=["."])),
        (chat(), chat(extra_body={"top_k": 1})),
    ]
    assert all(changed_parts(fingerprint_of(old), fingerprint_of(new)) for old, new in pairs)
    assert fingerprint_of(chat()) == fingerprint_of(chat(max_retries=9))


def test_a_client_is_known_by_its_address_but_not_its_credentials():
    import agents
    import openai
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def fingerprints(url, key):
        client = openai.AsyncOpenAI(base_url=url, api_key=key)
        subjects = [
            lambda question: client.responses.create(input=question),
            client.chat.completions.create,
            Agent(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))),
            agents.Agent("a", model=agents.OpenAIChatCompletionsModel("m", client)),
        ]
        return map(fingerprint_of, subjects)

    first = list(fingerprints("http://me:one@127.0.0.1:8000/v1", "one"))
    assert first == list(fingerprints("http://me:two@127.0.0.1:8000/v1", "two"))
    assert all(map(changed_parts, first, fingerprints("http://me:one@127.0.0.1:8001/v1", "one")))


def test_a_file_or_a_list_that_the_agent_writes_to_is_no_change(cell):
    agent = cell("""
        note = [].append
        def agent(q):
            with open("log.jsonl", "a") as log:
                note(log.write(q))
            return pay(q)
    """)
    runs = [ae.evaluate(agent, CASES, resume=True, max_cost=budget, **PAID) for budget in (2, 4, 6)]
    assert len({run.id for run in runs}) == 1 and runs[-1].status == "completed"


def test_a_stated_version_stands_for_the_agent(cell):
    code = EDITS[0][0]
    part = ae.evaluate(cell(code, "a"), CASES, max_cost=2, **PAID)
    with pytest.raises(ae.InputError, match=r"the agent \(PROMPT\) changed"):
        ae.evaluate(cell(code, "b"), CASES, resume=part, **PAID)
    assert ae.evaluate(cell(code, "b"), CASES, resume=part, version="1", max_cost=3, **PAID).id == part.id
    other = ae.evaluate(cell(code, "b"), CASES, resume=True, version="2", **PAID)
    assert "version was '1' and is now '2'" in other.experiment.notes[0]
    assert ae.evaluate(cell(EDITS[6][0], "c"), CASES, resume=True, version="1", **PAID).id == part.id
    assert ae.history().version.tolist() == ["1", "2"]


def test_an_edited_environment_is_a_change(cell):
    code = "ROWS = VALUE\ndef world(case): return [ROWS]\ndef agent(q, env): return pay(q)"
    part = ae.evaluate(cell(code, 1), CASES, environment=cell("", name="world"), max_cost=2, **PAID)
    with pytest.raises(ae.InputError, match=r"the environment \(ROWS\)"):
        ae.evaluate(cell(code, 2), CASES, environment=cell("", name="world"), resume=part, **PAID)


def test_a_prompt_edited_during_a_background_run_is_pointed_out(cell):
    code = "import threading\ngo, P = threading.Event(), 'a'\ndef agent(q): return go.wait(30) and P"
    run = ae.start(cell(code), CASES)
    cell("P = 'b'; go.set()")
    assert run.wait().experiment.notes == ["the agent (P) changed while the run was going."]


def test_a_new_key_is_no_change_and_no_data_is_a_name(cell):
    code = "API_KEY = VALUE\nusers = {'someone': 1}\ndef agent(q): return API_KEY, users[q]"
    old, new = (fingerprint_of(cell(code, "sk-proj-" + letter * 10 + "a1B2c3D4e5" * 4)) for letter in "ab")
    assert old == new and "someone" not in str(old)


def test_it_is_the_same_in_every_process_and_follows_the_users_modules(tmp_path):
    script = """
import json, threading, uuid, settings
from agenteval_nb._util.fingerprint import fingerprint_of
WORDS, LOCK, ID, THINGS = {"a", "b", "c", ("d", 1)}, threading.Lock(), uuid.uuid4(), [object(), {object(): 1}]
def agent(q):
    import late
    return q in {"x", "y", "z"}, WORDS, LOCK, ID, THINGS, settings.PROMPT
print(json.dumps(fingerprint_of(agent)))
"""

    def taken(seed, prompt="a", unused=0, late=""):
        (tmp_path / "settings.py").write_text(f"PROMPT, UNUSED = {prompt!r}, {unused}")
        (tmp_path / "late.py").write_text(late)
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        return json.loads(
            subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, env=environment)
        )

    first = taken("1")
    assert first == taken("2", unused=1)
    assert sorted(changed_parts(first, taken("3", "b", late="X = 1"))) == ["import late", "settings.PROMPT"]


def test_the_bounds_of_a_slice_count_but_the_line_of_a_class_does_not(cell):
    first, second = (fingerprint_of(cell(f"def agent(q): return q[:{end}]")) for end in (100, 200))
    assert changed_parts(first, second) == ["code"]
    code = "def agent(q):\n  class Reply: text = q\n  return Reply.text"
    assert fingerprint_of(cell(code)) == fingerprint_of(cell("x = 1\n" + code))


def test_what_a_lazy_import_stands_for_is_followed(cell, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def run(prompt):
        (tmp_path / "lazy_prompts.py").write_text(f"PROMPT = {prompt!r}")
        monkeypatch.delitem(sys.modules, "lazy_prompts", raising=False)
        code = """
        lazy from lazy_prompts import PROMPT
        lazy import not_installed
        def agent(q): return pay(q, PROMPT) if q else not_installed
        """
        return ae.evaluate(cell(code), CASES, **PAID).experiment

    old, same, edited = map(run, ["Be brief.", "Be brief.", "Be very brief."])
    assert (same.changes_since(old).agent, edited.changes_since(old).agent) == ({}, {"the agent": ["PROMPT"]})


def test_large_cyclic_and_hostile_values_are_bounded():
    class Node:
        def __init__(self):
            self.links = []

    class Hostile:
        def __getattribute__(self, name):
            raise RuntimeError

    nodes, deep = [Node() for _ in range(3000)], []
    for at, node in enumerate(nodes):
        node.links, deep = nodes[at - 20 : at], [deep, deep]
    held = [
        nodes[-1],
        deep,
        list(range(10**6)),
        "x" * 10**7,
        np.zeros((999, 999)),
        Hostile(),
        threading.local(),
    ]
    prompt, table = "a", pd.DataFrame({"a": [1, 2]})

    def agent(question):
        return held, prompt, table

    before = fingerprint_of(agent)
    prompt, table.loc[0, "a"] = "b", 3
    assert len(before) <= MAX_PARTS and changed_parts(before, fingerprint_of(agent)) == ["prompt", "table"]


def test_a_run_from_format_1_is_compared_and_resumed_with_a_note(cell, tmp_path):
    agent, options = cell(EDITS[0][0], "a"), {"scorers": [ae.contains], "pass_on": "contains", **PAID}

    def as_format_1(results):
        path = results.save(tmp_path / "old.json")
        plain = json.loads(path.read_text())
        plain["experiment"].update(fingerprints={}, scorer_versions={"contains": "0" * 12})
        path.write_text(json.dumps(plain))
        return ae.load(path)

    new = ae.evaluate(agent, CASES, db=None, **options)
    graders, _, (note,) = new.experiment.changes_since(as_format_1(new).experiment)
    assert not graders and "could not be checked for changes to the agent, contains" in note
    part = as_format_1(ae.evaluate(agent, CASES, db=None, max_cost=2, **options))
    whole = ae.evaluate(agent, CASES, resume=part, **options)
    assert whole.id == part.id and "could not be checked" in whole.experiment.notes[-1]


def test_a_run_from_another_python_is_resumed_once_the_user_vouches_for_the_agent(cell):
    agent = cell(EDITS[0][0], "a")
    part = ae.evaluate(agent, CASES, db=None, max_cost=2, **PAID)
    run = part.experiment
    run.environment["python"], run.fingerprints, run.agent_source = "3.11.7", {}, "0" * 12
    with pytest.raises(ae.InputError, match=f"Python was 3.11 and is now .* pass resume='{part.id}' with a"):
        ae.evaluate(agent, CASES, resume=part, **PAID)
    whole = ae.evaluate(agent, CASES, resume=part, version="1", **PAID)
    assert (whole.id, whole.status, whole.cost) == (part.id, "completed", 6)
