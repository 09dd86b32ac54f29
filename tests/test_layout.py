"""The package's layers, and its public names."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import agenteval_nb as ae

PACKAGE = Path(ae.__file__).parent
ROWS = [
    "_util",
    "model",
    "tracing",
    "frameworks",
    "datasets scorers",
    "engine",
    "options",
    "tables",
    "store analysis",
    "views",
    "results",
    "api integrations simulate monitor",
    "server cli demo",
]
ROW_OF = {part: number for number, row in enumerate(ROWS) for part in row.split()}
# The command line starts the server.
ALLOWED = {("cli", "server")}


def imported_parts(path):
    package = path.relative_to(PACKAGE).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            target = [
                *package[: len(package) - node.level + 1],
                *filter(None, (node.module or "").split(".")),
            ]
            yield from target[:1] or [alias.name for alias in node.names]


def test_a_part_imports_only_from_rows_above_its_own():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for other in imported_parts(path) if part != "__init__" else ():
            if other != part and ROW_OF[other] >= ROW_OF[part] and (part, other) not in ALLOWED:
                wrong.append(f"{path.relative_to(PACKAGE)} imports {other}")
    assert wrong == []


def test_every_public_name_completes_and_has_a_docstring():
    assert set(ae.__all__) <= set(dir(ae))
    bare = []
    for name in ae.__all__:
        thing = getattr(ae, name)
        members = vars(thing).items() if inspect.isclass(thing) else ()
        public = [(f"{name}.{key}", member) for key, member in members if not key.startswith("_")]
        for label, each in [(name, thing), *public]:
            if (
                inspect.isclass(each) or inspect.isfunction(each) or isinstance(each, property)
            ) and not each.__doc__:
                bare.append(label)
    assert bare == []
    assert "max_cost" in inspect.signature(ae.evaluate).parameters


def test_importing_the_entry_points_loads_nothing_heavy():
    code = "import sys; from agenteval_nb import Eval, evaluate; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {"pandas", "pyarrow", "numpy", "plotly", "aiohttp"}.isdisjoint(loaded)


def test_no_model_is_left_to_be_built_by_racing_threads():
    code = """import agenteval_nb as ae
from agenteval_nb._util.validation import Validated
[getattr(ae, name) for name in ae.__all__]
print([model for model in Validated.__subclasses__() if not model.__pydantic_complete__])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def imported_files(path):
    """Every module of the package that a file imports, also inside functions and for type checking."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            candidates = [base, *(base / alias.name for alias in node.names)]
            yield from (file for each in candidates if (file := each.with_suffix(".py")).is_file())


def test_no_files_import_each_other_in_a_circle():
    graph = {path: set(imported_files(path)) for path in PACKAGE.rglob("*.py")}
    assert PACKAGE / "engine/job.py" in graph[PACKAGE / "engine/lifecycle.py"]
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_a_type_checker_catches_wrong_options_and_help_explains_them(tmp_path):
    calls = ["concurency=3", 'attempts="many"', "attempts=2, timeout=None, pass_on={'a': 0.5}, db='runs.db'"]
    lines = ["import agenteval_nb as ae", *(f"ae.evaluate(str, [], {options})" for options in calls)]
    (tmp_path / "use.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(tmp_path / "use.py")]
    said = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True).stdout
    assert re.findall(r"use.py:(\d+): error", said) == ["2", "3"], said
    assert all(f"\n    {name}: " in ae.evaluate.__doc__ for name in ae.Options.__annotations__)
