"""Real data at scale, from Debian's packages. Encoding takes minutes, so embeddings are cached.

The packages are `wordnet-base` (Princeton University), `dict-gcide`, `dict-foldoc`, `dict-wn` and
`dataset-fashion-mnist` (Xiao, Rasul and Vollgraf, 2017).
"""

import functools
import gzip
import os
import sysconfig
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "handful-benchmarks"
MODEL = "Xenova/all-MiniLM-L6-v2"


def _cached(make):
    """make() is run once. The result takes a number of rows, and by default gives them all."""

    @functools.wraps(make)
    def first(n: int | None = None) -> np.ndarray:
        path = CACHE / f"{make.__name__}.npy"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            np.save(path, make())
        return np.array(np.load(path, mmap_mode="r")[:n])

    return first


def _some(texts: list[str], n: int) -> list[str]:
    assert len(texts) >= n, len(texts)
    return [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[:n]]


def _lines(texts) -> list[str]:
    """The distinct lines that have more than one word."""
    lines = {" ".join(line.split()) for text in texts for line in text.splitlines()}
    return sorted(line for line in lines if " " in line)


def gloss_texts() -> list[str]:
    """100,000 of WordNet's glosses, shuffled."""
    folder = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))
    texts = [
        line.split("|", 1)[1].strip()
        for part in ("noun", "verb", "adj", "adv")
        for line in (folder / f"data.{part}").read_text().splitlines()
        if "|" in line and not line.startswith(" ")
    ]
    return _some(texts, 100_000)


@_cached
def glosses() -> np.ndarray:
    """The glosses through all-MiniLM-L6-v2: 100,000 × 384. The constants were tuned on these."""
    return encode(gloss_texts())


@_cached
def wide_glosses() -> np.ndarray:
    """The last glosses through all-mpnet-base-v2: 20,000 × 768."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-mpnet-base-v2", device="cpu")
    return model.encode(gloss_texts()[-20_000:], batch_size=128)


@_cached
def code_lines() -> np.ndarray:
    """Lines of Python's standard library through all-MiniLM-L6-v2: 100,000 × 384."""
    files = Path(sysconfig.get_path("stdlib")).rglob("*.py")
    texts = (path.read_text("latin-1") for path in files if "site-packages" not in path.parts)
    return encode(_some(_lines(texts), 100_000), "onnx/model_quantized.onnx")


@_cached
def dictionary_lines() -> np.ndarray:
    """Lines of three dictionaries through all-MiniLM-L6-v2: 1,000,000 × 384."""
    files = (Path(f"/usr/share/dictd/{name}.dict.dz") for name in ("gcide", "foldoc", "wn"))
    texts = (gzip.decompress(path.read_bytes()).decode("latin-1") for path in files)
    return encode(_some(_lines(texts), 1_000_000), "onnx/model_quantized.onnx")


def fashion(part: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """Fashion-MNIST's pixels from 0 to 1, and their classes: 60,000 × 784, or 10,000 for "t10k"."""
    folder = Path("/usr/share/datasets/fashion-mnist")
    pixels, classes = (
        np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=offset)
        for name, offset in (
            (f"{part}-images-idx3-ubyte.gz", 16),
            (f"{part}-labels-idx1-ubyte.gz", 8),
        )
    )
    return pixels.reshape(len(classes), -1) / np.float32(255), classes


def encode(texts: list[str], weights: str = "onnx/model.onnx") -> np.ndarray:
    """Unit vectors from all-MiniLM-L6-v2."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, weights))
    tokens = [np.array(tokenizer.encode(text).ids) for text in texts]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):  # texts of one length need no padding
        same = np.flatnonzero(lengths == length)
        for batch in np.array_split(same, -(-len(same) // 64)):
            ids = np.stack([tokens[i] for i in batch])
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = model.run(None, feed)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def customers(n: int, seed: int = 0):
    """A made-up table of 8 numbers and 7 categories, in twenty segments."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    segment = rng.choice(20, n, p=rng.dirichlet(np.full(20, 2.0)))
    columns = {
        f"amount {j}": np.exp(0.4 * (rng.normal(size=20)[segment] + rng.normal(size=n)))
        for j in range(8)
    }
    for j, kinds in enumerate([2, 2, 3, 5, 8, 12, 40]):
        usual = rng.integers(kinds, size=20)[segment]
        kind = np.where(rng.random(n) < 0.7, usual, rng.integers(kinds, size=n))
        columns[f"kind {j}"] = np.char.add("kind ", kind.astype(str)).astype(object)
    return pd.DataFrame(columns)


def fingerprints(n: int) -> np.ndarray:
    """Packed Morgan fingerprints of 2,048 bits: the NCI molecules in RDKit, then unions of two of them.

    A union is about what a combinatorial library's product has.
    """
    from rdkit import Chem, RDConfig, RDLogger
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    RDLogger.DisableLog("rdApp.*")
    lines = (Path(RDConfig.RDDataDir) / "NCI/first_5K.smi").read_text().splitlines()
    molecules = filter(None, (Chem.MolFromSmiles(line.split()[0]) for line in lines))
    bits_of = GetMorganGenerator(radius=2, fpSize=2048).GetFingerprintAsNumPy
    real = np.packbits([bits_of(molecule) for molecule in molecules], axis=1, bitorder="little")
    one, other = np.random.default_rng(0).integers(len(real), size=(2, max(n - len(real), 0)))
    return np.concatenate([real[:n], real[one] | real[other]])
