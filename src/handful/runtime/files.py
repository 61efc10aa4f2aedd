"""Writing files whole or not at all, and pages from templates."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A path to write to, which replaces `path` only if the block ends without an error."""
    real = path.resolve()
    # A plain file beside it, so that it gets the folder's usual permissions.
    draft = real.with_name(f".handful-{secrets.token_hex(6)}{path.suffix}")
    try:
        draft.touch(exist_ok=False)
        if real.exists():
            shutil.copymode(real, draft)
        yield draft
        os.replace(draft, real)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OSError(error.errno, reason, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path, inputs: list[Path]) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs."""
    if any(path.exists() and source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"{path} is an input, which is never overwritten. Choose another name.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise ValueError(
            f"Cannot write {path}: it is {'read-only' if path.is_file() else 'not a file'}."
        )
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(
            f"Cannot write {path}: {error.strerror.lower() if error.strerror else error}."
        ) from error


def render(template: str, **values: Any) -> str:
    """A page from `handful/templates`, with every value escaped."""
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("handful"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template(template).render(values)
