"""The front end as one script and one style sheet, since a widget or a lone file cannot import its parts."""

from __future__ import annotations

import functools
import re
from pathlib import Path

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
