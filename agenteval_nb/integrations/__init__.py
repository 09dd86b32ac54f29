"""Tracing agents that are built on other libraries: `clients`, `langchain` and `otel`."""

lazy from . import clients, langchain, otel

__all__ = ["clients", "langchain", "otel"]
