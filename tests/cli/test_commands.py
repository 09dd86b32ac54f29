"""The command line: its outputs, its exit codes, and what it passes to the Python API."""

import http.server
import json
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import agenteval_nb as ae
from agenteval_nb.cli.main import main

AGENTS = """
import os, time
import agenteval_nb as ae

def answer(question):
    print("thinking")
    with ae.llm_call() as call:
        call.tokens(10**6, 0)
    if question == "q5" and os.path.exists("hang"):
        time.sleep(60)
    return question.upper()

def worse(question):
    return "no"

def short(output):
    return 0.5

def build_registry():
    registry = ae.default_registry()
    registry.register(ae.CallableEvaluator("own", lambda context: ae.Score("own", 1.0)))
    return registry
"""
RUN = "run --agent agents.py:answer --cases cases.csv --attempts 1"
PROGRAM = [sys.executable, "-c", "from agenteval_nb.cli.main import main; main()"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AGENTEVAL_DB", raising=False)
    Path("agents.py").write_text(AGENTS)
    rows = [f"q{n},{f'Q{n}' if n else 'other'},{'ab'[n % 2]}" for n in range(10)]
    Path("cases.csv").write_text("\n".join(["input,expected,tags", *rows]))
    cases = [
        {"id": "a", "input": "a", "expected_output": "A"},
        {"id": "b", "input": "b", "expected_output": "?"},
    ]
    Path("suite.json").write_text(json.dumps({"name": "letters", "cases": cases}))
    Path("samples.jsonl").write_text('{"case_id": "a", "output": "A"}\n{"case_id": "b", "output": "B"}\n')


def cli(line, code=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_help_imports_nothing_heavy():
    code = "import sys, agenteval_nb.cli.main; print({'numpy', 'pydantic', 'aiohttp'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_option_has_help_and_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text()
    for name in ("run", "evaluate", "live", "gate", "compare", "report", "list", "delete"):
        assert "Usage:" in cli(f"{name} --help").stdout
        for option in main.commands[name].params:
            if option.param_type_name == "option":
                assert option.help and re.search(rf"{option.opts[0]}\b", manual), option.opts


def test_run_puts_data_on_stdout_and_the_rest_on_stderr():
    result = cli(f"{RUN} --format json --out run.json --out out/run.xml")
    summary = json.loads(result.stdout)
    assert summary["pass_rate"] == 0.9
    assert "thinking" in result.stderr and "10/10 trials" in result.stderr and summary["id"] in result.stderr
    assert ae.load("agenteval.db").id == ae.load("run.json").id == summary["id"]
    assert len(list(ElementTree.parse("out/run.xml").iter("testcase"))) == 10


def test_the_run_options_reach_the_run():
    Path("odd.csv").write_text("Ask,Gold\nann@example.com 1,1\nb 2,2\nc 3,3\n")
    cli(
        "run --agent agents.py:answer --cases odd.csv --column input=Ask --column expected=Gold --name n "
        "--model m --price 1 0 --config t=0.5 --config prompt=a=b --sample 3 --attempts 2 --concurrency 2 "
        r"--timeout 5 --retries 1 --retry-backoff 0 --max-cost 50 --extract '(\d)$' --scorer levenshtein "
        "--scorer valid_json --scorer agents.py:short --pass-on short=0.4 --pass-on exact_match --redact "
        "--db other.db --no-progress"
    )
    results = ae.load("other.db", "n")
    assert (results.pass_rate, results.cost, results.trials[0].input) == (1, 6, "[EMAIL] 1")
    assert results.experiment.config == {"t": 0.5, "prompt": "a=b"}
    assert results.experiment.deciders == ["short ≥ 0.4", "exact_match"]
    assert set(results.metrics().index) == {"exact_match", "levenshtein", "valid_json", "short"}
    cli(f"{RUN} --no-db")
    assert not Path("agenteval.db").exists()


def test_resuming_by_flag_or_id():
    paid = f"{RUN} --model m --price 1 0 --concurrency 1 --format json"
    first = json.loads(cli(f"{paid} --max-cost 3").stdout)
    assert "interrupted" in cli("gate --min-pass-rate 0", 1).stdout
    assert cli(f"{paid} --max-cost 5 --resume").stderr.count("thinking") == 2
    assert "attempts was 1" in cli(f"{paid} --attempts 2 --resume-id {first['id']}", 2).stderr
    assert cli(f"{paid} --resume-id {first['id']} --rerun-errors").stderr.count("thinking") == 5


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_with_its_trials_saved(stop):
    Path("hang").touch()
    line = "run --agent agents:answer --cases cases.csv --attempts 1 --concurrency 1 --out part.json"
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    with subprocess.Popen(
        [*PROGRAM[:2], restore + PROGRAM[2], *line.split()], stderr=subprocess.PIPE
    ) as child:
        deadline = time.monotonic() + 60
        while not (Path("agenteval.db").exists() and ae.history("agenteval.db").trials.sum() == 5):
            assert child.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        child.send_signal(stop)
        assert b"Traceback" not in child.communicate()[1]
    assert child.returncode == 130
    for source in ("agenteval.db", "part.json"):
        assert (ae.load(source).status, ae.load(source).counts["passed"]) == ("interrupted", 4)


def test_evaluate_then_gate():
    assert "50%" in cli("evaluate suite.json samples.jsonl --out run.json").stdout
    assert not Path("agenteval.db").exists()
    assert not json.loads(cli("gate run.json --format json", 1).stdout)["passed"]
    cli("gate run.json --min-pass-rate 0.5 --min-score exact_match=0.5 --max-failures 1 --out gate.xml")
    Path("gate.yaml").write_text("min_pass_rate: 0.5\nmin_scores: {exact_match: 0.5}\n")
    cli("gate run.json --config gate.yaml")
    for limit in ("--min-pass-rate 0.6", "--max-cost 1", "--max-latency-ms 1", "--min-tag-pass-rate none=0"):
        cli(f"gate run.json --config gate.yaml {limit}", 1)
    cli("gate run.json --config gate.yaml --max-failures 0", 1)


def test_a_registry_is_imported():
    case = {"id": "a", "input": "a", "evaluators": [{"name": "own"}]}
    Path("own.json").write_text(json.dumps({"name": "own", "cases": [case]}))
    assert "'own'" in cli("live own.json --target agents.py:answer", 2).stderr
    assert "100%" in cli("live own.json --target agents.py:answer --registry agents.py").stdout


def test_live_calls_an_endpoint_with_a_header_from_the_environment(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers["X-Key"])
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"output": asked["input"].upper()}).encode())

    seen, server = [], http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("THE_KEY", "hunter2hunter2")
    line = (
        f"live suite.json --target http://127.0.0.1:{server.server_port}/ --max-workers 2 --timeout-seconds 9"
    )
    try:
        assert "50%" in cli(f"{line} --header X-Key=THE_KEY").stdout
        assert "hunter2" not in cli(f"{line} --header X-Key=hunter2", 2).output
    finally:
        server.shutdown()
        server.server_close()
    assert seen == ["hunter2hunter2"] * 2 and b"hunter2" not in Path("agenteval.db").read_bytes()


def test_list_report_compare_and_delete(monkeypatch):
    monkeypatch.setenv("AGENTEVAL_DB", "runs.db")
    cli(f"{RUN} --name good")
    cli(f"{RUN} --name 'bad\x1b[2J' --agent agents.py:worse")
    good, bad = json.loads(cli("list --format json").stdout)
    listed = cli("list runs.db").stdout
    assert "90% (60-98%)" in listed and bad["id"] in listed and "\x1b" not in listed
    for named in ("good", good["id"], f"runs.db#{good['id']}"):
        assert json.loads(cli(f"report {named} --format json").stdout)["id"] == good["id"]
    assert cli("report --format csv").stdout.count("failed") == 10
    assert "Worse" in cli("compare good --out comparison.md").stdout
    assert "Worse" in Path("comparison.md").read_text()
    assert "is worse" in cli("compare good runs.db --check", 1).stderr
    cli(f"compare {bad['id']} good --check --by tag")
    cli("compare good good --max-drop 0.01", 1)
    cli(f"compare {bad['id']}", 2)
    cli("delete good", 2)
    cli(f"delete {bad['id']}")
    assert ae.history("runs.db").id.tolist() == [good["id"]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{RUN} --agent nowhere:f", "cannot be loaded"),
        (f"{RUN} --cases missing.csv", "missing.csv"),
        (f"{RUN} --attempts 0", "attempts must be"),
        (f"{RUN} --out run.docx", "must end in"),
        (f"{RUN} --out cases.csv/run.json", "cannot be written"),
        (f"{RUN} --db cases.csv", "not a database"),
        (f"{RUN} --scorer nonesuch", "nonesuch"),
        (f"{RUN} --pass-on exact_match=high", "must be a number"),
        (f"{RUN} --config novalue", "KEY=VALUE"),
        (f"{RUN} --retries 1 --retry-backoff -1", "backoff_seconds"),
        (f"{RUN} --no-db --resume", "needs a database"),
        ("evaluate suite.json cases.csv", "cases.csv"),
        ("live suite.json --target ftp://127.0.0.1/", "must begin with http"),
        ("gate suite.json", "not a saved run"),
        ("gate run.json --min-pass-rate 90", "min_pass_rate"),
        ("gate run.json --min-score a=b", "min_scores.a"),
        ("gate run.json --config suite.json", "no field 'name'"),
        ("report missing.json", "cannot be read"),
        ("list", "does not exist"),
    ],
)
def test_bad_input_exits_with_2_before_any_call(line, message):
    ae.evaluate_suite("suite.json", "samples.jsonl").save("run.json")
    result = cli(line, 2)
    assert message in result.stderr and "thinking" not in result.stderr and result.stdout == ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
def test_the_commands_of_the_ci_page_work(monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "ci.md").read_text()
    lines = re.findall(r"(?m)^(?: +- run: )?agenteval-nb (.*)$", page)
    Path("my_agent.py").write_text(AGENTS)
    Path("cases.jsonl").write_text("".join(f'{{"input": "q{n}", "expected": "Q{n}"}}\n' for n in range(100)))
    monkeypatch.delitem(sys.modules, "my_agent", raising=False)
    cli("run --agent my_agent:answer --cases cases.jsonl --out baseline.json")
    assert len(lines) >= 3
    for line in lines:
        cli(line.partition(" >>")[0])
    del sys.modules["my_agent"]


def test_out_never_overwrites_an_input():
    cli(f"{RUN} --out run.json")
    before = {name: Path(name).read_bytes() for name in ("cases.csv", "run.json")}
    for line in (f"{RUN} --out ./cases.csv", "gate run.json --out run.json", f"{RUN} --db x.csv --out x.csv"):
        assert "--out would overwrite" in cli(line, 2).stderr
    assert before == {name: Path(name).read_bytes() for name in before}


def test_an_agent_can_neither_set_the_exit_code_nor_write_to_stdout():
    Path("quits.py").write_text("raise SystemExit(0)")
    assert "SystemExit" in cli("run --agent quits.py:answer --cases cases.csv", 2).stderr
    Path("noisy.py").write_text("import os\ndef answer(question): return os.write(1, b'noise')")
    line = shlex.split("run --agent noisy.py:answer --cases cases.csv --format json")
    assert json.loads(subprocess.check_output([*PROGRAM, *line], stderr=subprocess.DEVNULL))["pass_rate"] == 0


def test_report_and_gate_need_no_pandas_but_other_formats_still_get_it():
    ae.evaluate(str, [{"input": "a", "expected": "a"}], db="agenteval.db")
    script = """
import sys
from agenteval_nb.cli.main import main
for command in ("report", "gate"):
    main([command], standalone_mode=False)
assert "pandas" not in sys.modules
main(["report", "-o", "run.html", "-o", "run.ipynb", "-o", "run.csv"], standalone_mode=False)
from agenteval_nb import load
assert len(load("agenteval.db").to_pandas()) == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_gate_overlooks_unscored_cases_outside_its_limits_as_in_python():
    rows = [
        {"input": "a", "expected": "a", "output": "a", "tags": ["gated"]},
        {"input": "b", "output": "b", "tags": ["other"]},
    ]
    limits = {"min_pass_rate": None, "min_tag_pass_rate": {"gated": 1}}
    Path("gate.json").write_text(json.dumps(limits))
    results = ae.evaluate_recorded(rows)
    command = ["gate", str(results.save("run.json")), "--config", "gate.json"]
    assert ae.evaluate_gate(results, limits).passed
    assert CliRunner().invoke(main, command).exit_code == 0
    assert CliRunner().invoke(main, [*command, "--max-unscored", "0"]).exit_code == 1
