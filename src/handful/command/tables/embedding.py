"""Texts to vectors, through sentence-transformers, with a cache on disk."""

import hashlib
import json
import math
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.extras import require
from handful.runtime.files import whole_file

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder:
    """One model, which is loaded only if the cache lacks what is asked for."""

    def __init__(self, model: str, progress: bool, device: str = "cpu") -> None:
        self.name, self.progress, self.device = model, progress, device
        self._model: Any = None

    def _revision(self) -> Any:
        """A folder's files and their times, or the commit of a hub's model that is on this machine."""
        if (folder := Path(self.name)).is_dir():
            files = sorted(path.resolve() for path in folder.rglob("*") if path.is_file())
            return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        hub = require("huggingface_hub", "text")
        for name in (self.name, f"sentence-transformers/{self.name}"):
            with suppress(ValueError):  # it is no name for a hub's model
                if isinstance(config := hub.try_to_load_from_cache(name, "config.json"), str):
                    return Path(config).parent.name
        return None

    def _cache_file(self, texts: list[str]) -> Path:
        from platformdirs import user_cache_path

        key = hashlib.sha256(
            json.dumps([self.name, self._revision(), "whole texts", texts]).encode()
        )
        return user_cache_path("handful") / "embeddings" / f"{key.hexdigest()}.npy"

    def _load(self) -> Any:
        library = require("sentence_transformers", "text")
        require("transformers", "text").logging.disable_progress_bar()
        revision = self._revision()  # the one that any cached vectors came from
        try:
            return library.SentenceTransformer(
                self.name,
                device=self.device,
                revision=revision if isinstance(revision, str) else None,
            )
        except Exception as error:  # the hub, its HTTP client and the loaders each have their own
            raise ValueError(f"The model {self.name!r} could not be loaded: {error}") from error

    def _pieces(self, text: str) -> list[tuple[str, int]]:
        """The text in even pieces that the model takes whole, each with its number of tokens."""
        room = (
            self._model.max_seq_length or math.inf
        ) - 8  # for special tokens, and cuts within words
        if len(text.encode()) <= room:
            return [(text, 1)]
        tokens = self._model.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        starts = [start for start, _ in tokens["offset_mapping"]]
        if len(starts) <= room + 8 - self._model.tokenizer.num_special_tokens_to_add():
            return [(text, 1)]
        cuts = np.linspace(0, len(starts), math.ceil(len(starts) / room) + 1).astype(int).tolist()
        starts.append(len(text))
        return [(text[starts[a] : starts[b]], b - a) for a, b in pairwise(cuts)]

    def __call__(self, texts: list[str]) -> Array:
        """A float32 row for each text. A long text's is the mean of its pieces', weighted by length."""
        with suppress(OSError, ValueError, EOFError):
            return np.load(self._cache_file(texts))
        if self._model is None:
            self._model = self._load()
        pieces = {text: self._pieces(text) for text in dict.fromkeys(texts)}
        distinct = list(dict.fromkeys(piece for own in pieces.values() for piece, _ in own))
        encoded = self._model.encode(distinct, batch_size=64, show_progress_bar=self.progress)
        of_piece = dict(zip(distinct, np.asarray(encoded, np.float32), strict=True))
        vectors = np.empty((len(texts), encoded.shape[1]), np.float32)
        for row, text in enumerate(texts):
            length = sum(tokens for _, tokens in pieces[text])
            vectors[row] = sum(
                of_piece[piece] * (tokens / length) for piece, tokens in pieces[text]
            )
        with suppress(OSError):  # a home that cannot be written to only loses the cache
            (path := self._cache_file(texts)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with whole_file(path) as draft:
                np.save(draft, vectors)
        return vectors
