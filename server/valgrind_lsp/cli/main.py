"""The commands. Each imports what it needs when it runs, so that start-up stays quick."""

import gc
import io
import logging
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from valgrind_lsp import __version__
from valgrind_lsp.cli.flags import RunFlags, ShowFlags
from valgrind_lsp.model.problem import as_problem
from valgrind_lsp.registry import DEFAULT_TOOL, ROLES, TOOL_NAMES
from valgrind_lsp.system.installation import anchored
from valgrind_lsp.system.log import be_verbose, log_to

F = TypeVar("F", bound=Callable[..., Any])

FORMATS = {
    "text": "the findings as a compiler would print them, or a profile's tables.",
    "json": "the whole result, which `show` and `--baseline` read.",
    "sarif": "SARIF 2.1.0, for code scanning.",
    "junit": "JUnit XML, with a `testcase` for each case. A finding fails it, unless the baseline "
    "has that finding.",
    "html": "one page that loads nothing from the network.",
    "lcov": "the lines that ran, each with the count 1. Only memcheck records them.",
    "baseline": "JSON that is small enough to commit: the findings, and each test's total cost.",
    "chrome-trace": "an OpenMP timeline, for Perfetto.",
    "otf2": "an OpenMP timeline, for Vampir. It needs the package's extra `otf2`.",
}

_PATH = click.Path(path_type=Path, readable=False)
_VALGRIND = click.option(
    "--valgrind",
    metavar="PATH",
    callback=lambda _context, _option, value: anchored(value),
    help="The Valgrind to run. Default: the one on PATH.",
)


_VERBOSE = click.Option(
    ["--verbose"],
    is_flag=True,
    expose_value=False,
    callback=lambda _context, _option, wanted: be_verbose() if wanted else None,
    help="Log what is done to standard error.",
)


class _Commands(click.Group):
    """Every command takes `--verbose`, and without it none shows a traceback."""

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        cmd.params.append(_VERBOSE)
        super().add_command(cmd, name)

    def invoke(self, ctx: click.Context) -> Any:
        log_to(logging.NullHandler())  # With no handler, Python would print our warnings.
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            click.echo(as_problem(error), err=True)
            sys.exit(2)


class _WithProgramArguments(click.Command):
    """Click forgets where `--` was, and so could not tell a target from a first argument."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else None
        rest = super().parse_args(ctx, args[:split])
        ctx.params["args"] = None if split is None else tuple(args[split + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARG...]"]


def _shard(_context: object, _option: object, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    parts = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", value)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise click.BadParameter("give K/N, with K from 1 to N, such as 2/3.")
    return int(parts[1]), int(parts[2])


def _output_options(command: F) -> F:
    options = (
        click.option(
            "--format",
            "form",
            type=click.Choice(list(FORMATS)),
            metavar="FORMAT",
            default="text",
            show_default=True,
            help=" ".join(f"`{name}`: {meaning}" for name, meaning in FORMATS.items()),
        ),
        click.option(
            "--baseline",
            type=_PATH,
            metavar="FILE",
            help="Compare with this JSON result: fail only on new findings, and show how costs "
            "have changed. Default: `baseline` in valgrind-lsp.toml.",
        ),
        click.option(
            "--unused-suppressions",
            "unused",
            is_flag=True,
            help="List the suppressions that matched nothing.",
        ),
        click.option(
            "--max-increase",
            type=click.FloatRange(0),
            metavar="PERCENT",
            help="Exit with 1 if the program, or any one test, runs over this many percent "
            "more instructions than in the baseline. A baseline with no figure for each "
            "test is judged on the sum.",
        ),
        click.option(
            "--output",
            type=_PATH,
            metavar="FILE",
            help="Write the result to this file, and the findings to standard error. A failed "
            "write leaves the old file whole. A source, a program or another input of the "
            "run is refused.",
        ),
        click.option(
            "--event",
            metavar="EVENT",
            help="The cost by which a profile's tables are sorted, such as D1mr. Default: Ir.",
        ),
        click.option(
            "--top",
            type=click.IntRange(1),
            metavar="N",
            help="The rows in each of a profile's tables. Default: 10. More adds the files, "
            "the call trees and the loops.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.group(
    cls=_Commands,
    params=[_VERBOSE],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
@click.version_option(__version__, message="valgrind-lsp %(version)s")
@click.pass_context
def main(context: click.Context) -> None:
    """Put what Valgrind knows on the line that it is about.

    With no command, this is the language server.

    `run` and `show` exit with 0 for a clean result. They exit with 1 for an error or a warning that
    the baseline lacks, or for a cost that grew past its limit. They exit with 2 when there is no
    verdict; standard error then gives the cause and the remedy, and JSON is still written.

    Standard output holds only the result. Progress and the program's own output go to standard
    error.
    """
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # It is closed, and the next file would get its number.
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # For a locale that lacks our charts' characters.
    if context.invoked_subcommand is None:
        context.invoke(serve)


@main.command()
@click.option(
    "--stdio", is_flag=True, expose_value=False, help="Changes nothing. Some editors pass it."
)
def serve() -> None:
    """Be the language server, on standard input and output."""
    if sys.stdin.isatty():
        click.echo("Waiting for an editor on standard input. Try --help for commands.", err=True)
    from valgrind_lsp.lsp.stdio import serve_on_stdio

    serve_on_stdio()


@main.command(cls=_WithProgramArguments)
@click.argument("target", required=False)
@click.option(
    "--tool",
    type=click.Choice([*TOOL_NAMES, *ROLES]),
    metavar="TOOL",
    default=DEFAULT_TOOL,
    show_default=True,
    help=f"One of {', '.join(TOOL_NAMES)}. Or `memory` or `threads`, for the tools that a save "
    "would use for that job.",
)
@click.option(
    "--tests",
    is_flag=True,
    help="Run the project's tests, or those whose programs contain the file TARGET.",
)
@click.option(
    "--case",
    "cases",
    metavar="GLOB",
    multiple=True,
    help="With --tests, run only the tests or cases whose whole name matches. Only `*` and `?` "
    "are special. It can be given several times.",
)
@click.option(
    "--since",
    metavar="REV",
    help="Mark lines changed since this commit that did not run. With --tests, run only the "
    "tests that the changes affect.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="How many tests run at once. Default: the number of cores.",
)
@click.option(
    "--split",
    is_flag=True,
    help="Share one test's cases among the cores. A fault that needs two cases in one process "
    "may be missed.",
)
@click.option(
    "--shard",
    metavar="K/N",
    callback=_shard,
    help="With --tests, run the Kth of N parts, counted from 1. The split depends only on the "
    "tests' names. `show` merges the parts.",
)
@click.option(
    "--stdin",
    type=_PATH,
    metavar="FILE",
    help="The program's input. Default: the target's `stdin`, or else this command's own.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 10**7, min_open=True),
    metavar="SECONDS",
    help="Stop the program after this long, and keep its findings so far. With --tests, the "
    "limit is for each case.",
)
@click.option(
    "--opt-level",
    type=click.Choice(["0", "1", "2", "3", "s", "g"]),
    help="How to optimise sources that have no build system. Default: 1 for cachegrind, "
    "callgrind and openmp, and 0 otherwise.",
)
@click.option(
    "--keep-reports",
    type=_PATH,
    metavar="DIR",
    help="Keep Valgrind's own files here, for `show`. Memcheck then starts afresh for each "
    "test, and gives lines for the C library's frames.",
)
@click.option(
    "--function",
    metavar="NAME",
    help="With callgrind, profile only this function and what it calls.",
)
@click.option(
    "--separate-callers",
    is_flag=True,
    help="With callgrind, count each chain of three callers apart, so that the call tree has "
    "fewer estimates.",
)
@click.option(
    "--gdb",
    is_flag=True,
    help="Attach gdb, which stops at each error. gdb has the terminal, so give the program its "
    "input with --stdin.",
)
@_VALGRIND
@_output_options
def run(**options: Any) -> None:
    """Build TARGET and run it under Valgrind.

    TARGET is a target's name, or else the path of a source file, an executable or a script;
    `./name` is always a path. Without it, the workspace's only program runs. If several programs
    fit, they are listed and none runs. The words after `--` are the program's arguments.

    Ctrl-C stops the program and keeps its findings so far. SIGQUIT, which is Ctrl-backslash, checks
    it while it runs on. Pressing that twice, or sending SIGUSR1, leaves out what it has done so
    far.
    """
    flags = RunFlags(**options)
    if flags.shard and not flags.tests:
        raise click.UsageError("--shard splits the project's tests, so it needs --tests.")
    if flags.cases and not flags.tests:
        raise click.UsageError("--case chooses among the project's tests, so it needs --tests.")
    gc.disable()  # Loading code makes no garbage, and a search through it takes a while.
    from valgrind_lsp.cli.delivery import deliver
    from valgrind_lsp.cli.run import run_target

    gc.freeze()
    gc.enable()
    status = deliver(flags, lambda baseline: run_target(flags, baseline))
    gc.freeze()
    sys.exit(status)


@main.command()
@click.argument("reports", nargs=-1, required=True, type=_PATH, metavar="REPORT...")
@_output_options
def show(**options: Any) -> None:
    """Read Valgrind's reports, a JSON result, or the JSON results of shards.

    A report is known by its content, and may be gzipped. It can be Valgrind's XML or text log, the
    profile of any of its tools, a sanitizer's log, the output of `cg_diff`, or that of Rust's
    `dhat` crate. A log may be pasted from CI, with timestamps, colours and other output.

    Several reports of one tool merge, as do those of several checkers. Show a forked child's report
    together with its parent's. A report that is cut short, or lists less than its own summary
    counts, has no verdict. The JSON results of shards merge, and any other is shown alone.

    A path from another machine is mapped by `source_map`, or else to the one file of the workspace
    that shares the longest ending with it.
    """
    gc.disable()  # It would search a large report again and again, for cycles that are not there.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy starts threads for algebra that we never do.
    from valgrind_lsp.cli.delivery import deliver, read_reports

    flags = ShowFlags(**options)
    status = deliver(flags, lambda _: read_reports(flags))
    gc.freeze()  # Or Python searches once more as it exits.
    sys.exit(status)


@main.command("try-parallel", cls=_WithProgramArguments)
@click.argument("file", type=_PATH)
@click.argument("line", type=click.IntRange(1))
@click.option("--stdin", type=_PATH, metavar="FILE", help="The program's input.")
def try_parallel(file: Path, line: int, stdin: Path | None, args: tuple[str, ...] | None) -> None:
    """Race-check a copy in which the loop on LINE is parallel. FILE is not changed.

    The copy gets an OpenMP directive, with the `private` and `reduction` clauses that its races
    call for. The exit status is 0 if no race is left and it prints what the serial program does.
    Floating-point numbers may differ by 0.01%, and lines that give a time or vary from run to run
    are not compared.

    The verdict holds for this run's input. It needs sources that have no build system.
    """
    from valgrind_lsp.cli.run import try_loop

    sys.exit(try_loop(file, line, args, stdin))


_LISTING_FORMAT = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="How to print the list.",
)


@main.command()
@_LISTING_FORMAT
def targets(form: str) -> None:
    """List what can be run here, and how it was found.

    This executes none of the workspace's code, not even build files. So the programs of some
    projects are listed only once they have been built or run.
    """
    from valgrind_lsp.cli.targets import list_targets

    sys.exit(list_targets(form))


@main.command()
@_LISTING_FORMAT
@_VALGRIND
def doctor(form: str, valgrind: str | None) -> None:
    """Say what is installed, what is missing, and how to get it."""
    from valgrind_lsp.cli.doctor import examine

    sys.exit(examine(form, valgrind))
