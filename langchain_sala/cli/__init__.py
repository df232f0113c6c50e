"""The `sala` command. These modules only parse arguments and print."""

import gc
import io
import logging
import sys

import typer

from langchain_sala.cli import check, demo, evaluate, indexing, querying
from langchain_sala.errors import SALAError

app = typer.Typer(
    help="Select few-shot examples by how a question is solved.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks show local variables, keys among them
    rich_markup_mode=None,
)
app.command("demo")(demo.run_demo_command)
app.command("index")(indexing.run_index_command)
app.command("select")(querying.run_select_command)
app.command("ask")(querying.run_ask_command)
app.command("info")(indexing.run_info_command)
app.command("check")(check.run_check_command)
app.command("eval")(evaluate.run_eval_command)
app.command("paper")(evaluate.run_paper_command)


def main() -> None:
    """Run the command, and convert a user error to one line and a non-zero exit."""
    gc.set_threshold(100_000)  # imports and pools allocate many objects and no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack some characters
    logging.basicConfig(format="%(message)s")
    try:
        sys.exit(app(prog_name="sala", standalone_mode=False))
    except (SALAError, OSError) as error:
        sys.exit(f"Error: {' '.join(str(error).split())}")
    except typer.Abort:
        sys.exit(130)
    except Exception as error:
        # Typer does not export the base class of its usage errors, which all have this method.
        if not hasattr(error, "format_message"):
            raise
        is_help = len(sys.argv) == 1
        print(
            error.format_message() if is_help else f"Error: {error.format_message()}",
            file=sys.stderr,
        )
        sys.exit(2)
