"""Evaluate LLM agents from a notebook: how good they are, where they fail, and whether they got better.

Start with `evaluate`, `Eval` or `evaluate_suite`. Each returns a `Results`.
"""

from ._util.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
