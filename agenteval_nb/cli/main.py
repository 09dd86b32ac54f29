"""The `agenteval-nb` program. Commands import the package when they run, so that `--help` is quick."""

import click
lazy from pydantic import ValidationError

from .._util.errors import AgentEvalError
from .._util.secrets import mask
from .._util.version import __version__
from .running import demo, evaluate, live, run
from .shared import BAD_INPUT, INTERRUPTED, say
from .stored import compare, delete, gate, list_runs, push, report, serve
lazy from .._util.validation import explain_invalid


class _Program(click.Group):
    """Keeps exit code 1 for a failed gate, which click would also give to an error or an interrupt."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except (AgentEvalError, ValueError) as error:
            if not isinstance(error, AgentEvalError | ValidationError):
                raise
            say(
                f"Error: {mask(explain_invalid(error) if isinstance(error, ValidationError) else str(error))}"
            )
            ctx.exit(BAD_INPUT)


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="agenteval-nb")
def main() -> None:
    """Evaluate LLM agents, keep the runs, and gate a release on them.

    Data goes to stdout, and progress and messages to stderr. The exit code is 0, 1 for a failed
    gate, 2 for bad input, or 130 after an interrupt.
    """


for _command in (run, evaluate, live, gate, compare, report, list_runs, delete, serve, push, demo):
    main.add_command(_command)
