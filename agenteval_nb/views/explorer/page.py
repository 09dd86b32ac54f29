"""The explorer's script and style sheet, and the whole pages made of them: offline, or asking a server."""

from __future__ import annotations

import base64
import functools
import hashlib
import json
import re
from pathlib import Path

from markupsafe import Markup

from ...analysis.comparison import Paired
from ...tables.tables import Tables
from ..comparison import comparison_report
from ..document import Document, Title
from ..html import template
from ..report import run_report
from .offline import comparison_data, run_data
from .source import Json, request_key

RUN_STATE = {"view": "failures", "status": "failures", "sort": "case"}
COMPARISON_STATE = {"view": "cases", "change": "all"}


def run_page(tables: Tables) -> str:
    """Return a file with a run's explorer, which reads as the static report without scripts."""
    return _offline(run_report(tables), RUN_STATE, *run_data(tables))


def comparison_page(paired: Paired) -> str:
    """Return a file with a comparison's explorer, which reads as the static report without scripts."""
    return _offline(comparison_report(paired), COMPARISON_STATE, *comparison_data(paired))


def served_page(report: Document, state: Json, url: str, back: tuple[str, str] | None = None) -> str:
    """Return a page whose explorer POSTs each request to `url`, which replies with `Source.answer`.

    Args:
        report: What shows until the explorer has loaded, and without scripts.
        state: `RUN_STATE` or `COMPARISON_STATE`, with any filters to start from.
        url: An address of the page's own origin.
        back: The text and address of a link above the explorer.
    """
    return _page(report, {"url": url, "state": state}, back)


def content_policy() -> str:
    """Return the Content-Security-Policy of these pages: their own script, and only their own server."""
    digest = base64.b64encode(hashlib.sha256(script("page").encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:;"
        " connect-src 'self'; base-uri 'none'"
    )


def _offline(report: Document, state: Json, data: Json, notice: str | None) -> str:
    if notice:
        data["replies"][request_key({"op": "overview"})]["notices"].append(notice)
    return _page(report, {**data, "state": state})


def _page(report: Document, data: Json, back: tuple[str, str] | None = None) -> str:
    text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return template("explorer.html").render(
        title=next(block.text for block in report if isinstance(block, Title)),
        document=report,
        back=back,
        policy=content_policy(),
        data=Markup(text.replace("<", "\\u003c")),
        script=Markup(script("page")),
        stylesheet=Markup(stylesheet()),
    )


_HERE = Path(__file__).parent
_IMPORT = re.compile(r'(?m)^import (\{[^}]*\}) from "\./(\w+)\.js";$')
_EXPORT = re.compile(r"(?m)^export ((?:async )?(?:function|const) (\w+))")


@functools.cache
def script(entry: str) -> str:
    """Return the module `js/<entry>.js` after those that it imports, each in a scope of its own."""
    scopes: dict[str, str] = {}

    def linked(name: str) -> str:
        source = (_HERE / "js" / f"{name}.js").read_text(encoding="utf-8")
        for _, needed in _IMPORT.findall(source):
            if needed not in scopes:
                body = linked(needed)
                exports = ", ".join(name for _, name in _EXPORT.findall(body))
                body = _EXPORT.sub(r"\1", body)
                scopes[needed] = f"const ${needed} = (() => {{\n{body}return {{ {exports} }};\n}})();\n"
        return _IMPORT.sub(r"const \1 = $\2;", source)

    main = linked(entry)
    return "".join(scopes.values()) + main


@functools.cache
def stylesheet() -> str:
    """Return all the style sheets."""
    return "".join(path.read_text(encoding="utf-8") for path in sorted((_HERE / "css").glob("*.css")))
