"""Telling a scorer from another of the same name, so that a new grader is not taken for a new agent."""

from __future__ import annotations

from typing import Any

from ..model.identity import identity_of, settings_in
from ..model.values import digest, jsonable


def version_of(scorer: Any, config: dict[str, Any]) -> str:
    """Return a digest of a scorer's own code, rubric, stated version and settings."""
    function = getattr(scorer, "function", scorer)
    ours = str(getattr(function, "__module__", None)).startswith("agenteval_nb.scorers.")
    name, code = identity_of(function, "evaluate")
    rubric = [
        getattr(getattr(scorer, "template", None), f, None) for f in ("prompt_template", "verdict_scores")
    ]
    settings = {key: identity_of(value) if callable(value) else value for key, value in config.items()}
    return digest(
        jsonable(
            [
                name if ours else [code, settings_in(function), getattr(scorer, "version", None)],
                rubric,
                settings,
            ]
        )
    )
