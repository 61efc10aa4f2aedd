"""Texts to vectors, through sentence-transformers, with a cache on disk."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.extras import require
from handful.runtime.files import whole_file

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder:
    """One model, which is loaded only if the cache lacks what is asked for."""

    def __init__(self, model: str, progress: bool) -> None:
        self.name, self.progress = model, progress
        self._model: Any = None

    def _cache_file(self, texts: list[str]) -> Path:
        from platformdirs import user_cache_path

        folder = Path(self.name)
        files = (
            sorted(path for path in folder.rglob("*") if path.is_file()) if folder.is_dir() else []
        )
        stamps = [
            (str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files
        ]
        key = hashlib.sha256(json.dumps([self.name, stamps, texts]).encode()).hexdigest()
        return user_cache_path("handful") / "embeddings" / f"{key}.npy"

    def __call__(self, texts: list[str]) -> Array:
        """A float32 row for each text."""
        path = self._cache_file(texts)
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)
        if self._model is None:
            library = require("sentence_transformers", "text")
            require("transformers", "text").logging.disable_progress_bar()
            try:
                self._model = library.SentenceTransformer(self.name)
            except (
                Exception
            ) as error:  # the hub, its HTTP client and the loaders each have their own
                raise ValueError(f"The model {self.name!r} could not be loaded: {error}") from error
        distinct = {text: i for i, text in enumerate(dict.fromkeys(texts))}
        vectors = self._model.encode(list(distinct), batch_size=64, show_progress_bar=self.progress)
        vectors = np.asarray(vectors, np.float32)[[distinct[text] for text in texts]]
        with suppress(OSError):  # a home that cannot be written to only loses the cache
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with whole_file(path) as draft:
                np.save(draft, vectors)
        return vectors
