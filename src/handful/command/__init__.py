"""The `handful` command."""

import _thread
import os
import sys
import threading
import warnings
from collections.abc import Sequence

from handful.command.arguments import parser


def say(message: str) -> None:
    """Tell the user something, on standard error and on one line."""
    print(" ".join(message.split()), file=sys.stderr)


def _unraisable(event: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in one of the compiler's callbacks, so send it again."""
    if event.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(event)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    sys.unraisablehook = _unraisable
    try:
        arguments = parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            if arguments.command == "lab":
                from handful.command.lab import run
            else:
                from handful.command.selecting import run
            run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        say(
            f"handful: {error.filename}: {error.strerror}."
            if error.filename
            else f"handful: {error}"
        )
        return 2
    except (ValueError, TypeError, ModuleNotFoundError, MemoryError) as error:
        say(f"handful: {str(error) or 'out of memory'}")
        return 2
    return 0
