"""Imports run one way."""

import re
from pathlib import Path

import handful

LAYERS = ["inputs", "selection", "runtime", "similarities", "tiles", "constraints", "engines"]
LAYERS += ["problem", "objectives", "solvers", "api", "sklearn", "figures", "lab", "command"]


def test_no_layer_imports_one_above_it():
    root, wrong = Path(handful.__file__).parent, []
    for path in root.rglob("*.py"):
        if (layer := path.relative_to(root).parts[0].removesuffix(".py")).startswith("__"):
            continue
        imported = re.findall(r"^from handful\.(\w+)", path.read_text("utf-8"), re.MULTILINE)
        wrong += [
            (path.name, other) for other in imported if LAYERS.index(other) > LAYERS.index(layer)
        ]
    assert not wrong
