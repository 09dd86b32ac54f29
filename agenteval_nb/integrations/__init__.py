"""Tracing agents that are built on other libraries: `clients`, `langchain` and `otel`."""

from .._util.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
