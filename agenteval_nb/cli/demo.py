"""`agenteval-nb demo`: a whole evaluation that needs no key and no network."""

from __future__ import annotations

import click

REPORT, COMPARISON = "agenteval-demo.html", "agenteval-demo-comparison.html"


@click.command()
def demo() -> None:
    """Evaluate and compare two versions of a small rule-based agent. Needs no key or network."""
    from ..api.evaluate import evaluate
    from .demo_agent import agent_v1, agent_v2

    click.echo("Two versions of a small rule-based agent (no model is called) on the built-in hard cases.\n")
    old = evaluate(agent_v1, "hard", name="rules-v1", attempts=1, progress=False)
    new = evaluate(agent_v2, "hard", name="rules-v2", attempts=1, progress=False)
    comparison = new.compare(old)
    click.echo(f"{new.report()}\n{'─' * 72}\n\n{comparison.report()}")
    click.echo(f"Wrote {new.save(REPORT)} and {comparison.save(COMPARISON)}. Open them in a browser.")
