"""Run a command, with warnings and errors as one line each."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from fastml.cli import _commands
from fastml.cli._arguments import make_parser
from fastml.cli._demo import compile_notice, demo
from fastml.runtime._limits import FastmlWarning, SetupError


def _say(kind: str, message: object) -> None:
    text = " ".join(str(message).splitlines()) or type(message).__name__
    print(f"fastml: {kind}: {text}", file=sys.stderr)


def _drop_output() -> None:
    """What cannot be written must not fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(arguments)
    command = demo if args.command == "demo" else getattr(_commands, args.command)
    said = set()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
        if isinstance(sys.stdout.buffer, io.FileIO):  # Unbuffered, a short write is no error.
            sys.stdout = open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False)  # noqa: SIM115

    def show_once(message: object, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            _say("warning", message)

    with warnings.catch_warnings(), compile_notice(command is demo or sys.stderr.isatty()):
        warnings.simplefilter("always", FastmlWarning)
        warnings.showwarning = show_once
        try:
            command(args)
            sys.stdout.flush()
        except BrokenPipeError:  # The reader, such as `head`, has seen enough.
            _drop_output()
            return 141
        except KeyboardInterrupt:
            return 130
        except (ValueError, OSError, ImportError, MemoryError, SetupError) as error:
            _say("error", error)
            try:
                sys.stdout.flush()
            except OSError:
                _drop_output()
            return 1
    return 0
