"""Tracing agents that are built on other libraries: `clients`, `langchain` and `otel`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
