"""Evaluate LLM agents from a notebook: how good they are, where they fail, and whether they got better.

Start with `evaluate`, `Eval` or `evaluate_suite`. Each returns a `Results`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
