"""Real sentence embeddings at scale: WordNet's glosses through all-MiniLM-L6-v2.

WordNet (Princeton University) comes from Debian's `wordnet-base`, or from the folder that
`WNSEARCHDIR` names. Encoding takes about five minutes on two cores, so the result is cached.
"""

import os
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "handful-benchmarks"
MODEL = "Xenova/all-MiniLM-L6-v2"
ROWS = 100_000


def glosses(n: int = ROWS) -> np.ndarray:
    """The first n of 100,000 shuffled glosses, as float32 unit vectors of 384 dimensions."""
    path = CACHE / "glosses.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, _encode(_texts()))
    return np.array(np.load(path, mmap_mode="r")[:n])


def _texts() -> list[str]:
    folder = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))
    texts = [
        line.split("|", 1)[1].strip()
        for part in ("noun", "verb", "adj", "adv")
        for line in (folder / f"data.{part}").read_text().splitlines()
        if "|" in line and not line.startswith(" ")
    ]
    return [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[:ROWS]]


def _encode(texts: list[str]) -> np.ndarray:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokens = [np.array(tokenizer.encode(text).ids) for text in texts]
    tokens = [ids[ids != 0] for ids in tokens]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):  # texts of one length need no padding
        same = np.flatnonzero(lengths == length)
        for batch in np.array_split(same, -(-len(same) // 64)):
            ids = np.stack([tokens[i] for i in batch])
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = model.run(None, feed)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
