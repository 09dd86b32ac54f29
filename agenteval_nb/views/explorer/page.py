"""The explorer's script and style sheet, and the whole pages made of them: offline, or asking a server."""

import base64
import functools
import gzip
import hashlib
import json
import re
from pathlib import Path

from markupsafe import Markup

from ...tables.tables import Tables
from ..document import Title
from ..html import template
from .comparison_source import ComparisonSource
from .offline import comparison_data, run_data
from .replies import Reply
from .run_source import RunSource
from .source import Source
from .view_list import VIEWS


def run_page(tables: Tables) -> str:
    """Return a file with a run's explorer, which reads as the static report without scripts."""
    source = RunSource(tables)
    return _page(source, run_data(source))


def comparison_page(source: ComparisonSource) -> str:
    """Return a file with a comparison's explorer, which reads as the static report without scripts."""
    return _page(source, comparison_data(source))


def served_page(source: Source, url: str, home: str | None = None) -> str:
    """Return a page whose explorer POSTs each request to `url`, which replies with `Source.answer`.

    Args:
        source: Its static report shows until the explorer has loaded, and without scripts.
        url: An address of the page's own origin.
        home: The address of the server's list of runs.
    """
    with source.lock:
        return _page(source, {"url": url}, home)


def content_policy() -> str:
    """Return the Content-Security-Policy of these pages: their own script, and only their own server."""
    digest = base64.b64encode(hashlib.sha256(script("page").encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:;"
        " connect-src 'self'; base-uri 'none'"
    )


def _page(source: Source, data: Reply, home: str | None = None) -> str:
    held = {**data, "state": source.first_state}
    text = json.dumps(held, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return template("explorer.html").render(
        title=next(block.text for block in source.document if isinstance(block, Title)),
        document=source.document,
        home=home,
        policy=content_policy(),
        data=Markup(text.replace("<", "\\u003c")),
        script=Markup(script("page")),
        stylesheet=Markup(stylesheet()),
    )


_HERE = Path(__file__).parent
_IMPORT = re.compile(r'(?m)^import (\{[^}]*\}) from "\.\.?/(\w+)\.js";$')
_EXPORT = re.compile(r"(?m)^export ((?:async )?(?:function|const) (\w+))")
_UNNEEDED = re.compile(r"(?ms)^ *(?:// .*?\n|/\*.*?\*/\n|\n)|^ +")  # whole lines of comment, and indentation


@functools.cache
def script(entry: str) -> str:
    """Return the module `js/<entry>.js` after those that it needs, each in a scope of its own.

    The entry finds the function that draws each view in `VIEWS`. Comments are left out.
    """
    scopes: dict[str, str] = {}

    def scope(path: str) -> str:
        name = "$" + path.replace("/", "_")
        if name not in scopes:
            body = linked(path)
            exports = ", ".join(exported for _, exported in _EXPORT.findall(body))
            body = _EXPORT.sub(r"\1", body)
            scopes[name] = f"const {name} = (() => {{\n{body}return {{ {exports} }};\n}})();\n"
        return name

    def linked(path: str) -> str:
        source = _UNNEEDED.sub("", (_HERE / "js" / f"{path}.js").read_text(encoding="utf-8"))
        return _IMPORT.sub(lambda found: f"const {found[1]} = {scope(found[2])};", source)

    views = [
        f'"{kind} {view.name}": {scope("views/" + view.script)}.view'
        for kind in VIEWS
        for view in VIEWS[kind]
    ]
    main = linked(entry)
    return f"{''.join(scopes.values())}const VIEWS = {{ {', '.join(views)} }};\n{main}"


@functools.cache
def widget_script() -> str:
    """Return the widget's script, compressed, since a notebook may store it with each widget."""
    packed = base64.b64encode(gzip.compress(script("widget").encode(), mtime=0)).decode()
    return f'const PACKED = "{packed}";\n' + (_HERE / "js" / "unpack.js").read_text(encoding="utf-8")


@functools.cache
def stylesheet() -> str:
    """Return all the style sheets."""
    sheets = (path.read_text(encoding="utf-8") for path in sorted((_HERE / "css").glob("*.css")))
    return _UNNEEDED.sub("", "".join(sheets))
