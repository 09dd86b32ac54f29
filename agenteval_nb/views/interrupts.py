"""What the user sees after interrupting a run or a sweep."""

import asyncio
import functools
import sys

lazy from IPython.display import display

from .progress import in_notebook


def show_interrupted(error: BaseException, results: object, advice: str) -> None:
    """Show results, and put a line of advice in place of an interrupt's traceback through this package."""
    if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
        error.__traceback__ = None
        vars(error)["_render_traceback_"] = functools.partial(list, [advice])  # IPython's hook
    if in_notebook():
        display(results)
    else:
        print(f"{results!r}\n{advice}", file=sys.stderr)
