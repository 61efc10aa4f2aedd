"""The `handful` command."""

import _thread
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence

from handful.command.arguments import parser
from handful.runtime.extras import DeviceError
from handful.runtime.notice import following


def say(message: str) -> None:
    """Tell the user something, on standard error and on one line."""
    print(" ".join(message.split()), file=sys.stderr)


def _unraisable(event: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in one of the compiler's callbacks, so send it again."""
    if event.exc_type in (KeyboardInterrupt, SystemExit):
        number = signal.SIGINT if event.exc_type is KeyboardInterrupt else signal.SIGTERM
        threading.Timer(0.05, _thread.interrupt_main, [number]).start()
    elif not issubclass(
        event.exc_type, OSError
    ):  # a file that could not be written is told of once
        sys.__unraisablehook__(event)


def _terminate(number: int, _: object) -> None:
    """End as for an error, so that unfinished files are removed."""
    raise SystemExit(128 + number)


def _silence_output() -> None:
    """Python flushes standard output again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    sys.unraisablehook = _unraisable
    if threading.current_thread() is threading.main_thread():
        for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
            if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
                signal.signal(getattr(signal, name), _terminate)
    try:
        arguments = parser().parse_args(argv)
        arguments.words = list(sys.argv[1:] if argv is None else argv)
        progress = False if vars(arguments).get("quiet") else vars(arguments).get("progress")
        with warnings.catch_warnings(), following(progress):
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            if arguments.command == "lab":
                from handful.command.lab import run
            else:
                from handful.command.selecting import run
            run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        _silence_output()
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if error.filename == "standard output":
            _silence_output()
        say(
            f"handful: {error.filename}: {error.strerror}."
            if error.filename
            else f"handful: {error}"
        )
        return 2
    except (ValueError, TypeError, ModuleNotFoundError, MemoryError, DeviceError) as error:
        say(f"handful: {str(error) or 'out of memory'}")
        return 2
    return 0
