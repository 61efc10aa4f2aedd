"""The command's options. This imports nothing heavy, so that help is quick."""

import argparse
import codecs
from pathlib import Path
from typing import Any, NoReturn

from handful import __version__

SIMILARITIES = (
    "euclidean, sqeuclidean, manhattan, chebyshev, haversine, cosine, squared-cosine, "
    "weighted-squared-cosine, gaussian, exponential, gower, tanimoto, jaccard, hamming, "
    "precomputed, precomputed-distance"
)


# Each objective, and the parameters of its class that are options here.
OBJECTIVES = {
    "facility-location": {},
    "graph-cut": {"redundancy": "the price of likeness between picks (default: 0.5)"},
    "log-determinant": {"regularization": "the smaller, the more likeness costs (default: 1)"},
    "saturated-coverage": {
        "saturation": "the share of its similarity that a row wants (default: k / n)"
    },
    "feature-based": {"concave": "sqrt (the default), log1p, or a number to cap each feature at"},
    "set-cover": {},
    "dispersion": {"start": "the first pick's row number, or farthest-pair as in Kennard-Stone"},
}


def _only_once(action: argparse.Action, namespace: argparse.Namespace) -> None:
    seen = vars(namespace).setdefault("seen", set())
    if action.dest in seen:
        raise argparse.ArgumentError(action, "it is given twice, and takes only one value")
    seen.add(action.dest)


class _Value(argparse.Action):
    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, _: Any = None
    ) -> None:
        _only_once(self, namespace)
        setattr(namespace, self.dest, value)


class _Switch(argparse.BooleanOptionalAction):
    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, flag: Any = None
    ) -> None:
        _only_once(self, namespace)
        super().__call__(parser, namespace, value, flag)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _Value)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"handful: {message} (see {self.prog} --help)\n")


def _size(text: str) -> float:
    try:
        if text.strip().endswith("%"):
            return float(text.strip()[:-1]) / 100
        return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a count such as 50 or a share such as 10%"
        ) from None


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.lower()


def _share(text: str) -> float:
    return float(_size(text))


def _per_group(text: str) -> float | str | dict[str, float] | None:
    word = text.strip().lower()
    if word in ("none", "proportional", "equal"):
        return None if word == "none" else word
    items = [item.rpartition("=") for item in text.split(",")]
    try:
        if "=" not in text:
            return _size(word)
        counts = {label.strip(): _size(count) for label, _, count in items}
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number, a share such as 10%, or a list such as a=3,b=5"
        ) from None
    if len(counts) < len(items):
        raise argparse.ArgumentTypeError(f"{text!r} names a group twice")
    return counts


def _column_weights(text: str) -> dict[str, float]:
    items = [item.rpartition("=") for item in text.split(",")]
    try:
        weights = {name.strip(): float(weight) for name, _, weight in items if name.strip()}
    except ValueError:
        weights = {}
    if len(weights) < len(items):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of different columns, such as a=2,b=0.5"
        )
    return weights


def _delimiter(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(
        text.lower(), text
    )
    if len(character) != 1:
        raise argparse.ArgumentTypeError("give one character, tab or space")
    return character


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known encoding") from None


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group(
        "reading a file (all are read off the file by default)"
    ).add_argument
    add("--columns", action="append", metavar="A,B", help="the feature columns")
    add("--exclude", action="append", metavar="A,B", help="columns that are not features")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="a character, tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add(
        "--header",
        action=_Switch,
        help="whether the table starts with names",
    )
    add("--quotes", action=_Switch, help="whether quotes enclose cells, or are text")
    add("--labels", action=_Switch, help="whether a matrix's first column names its rows")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1251 or shift-jis")
    add("--sheet", metavar="NAME", help="the sheet of a workbook, or the array of a .npz")


def _add_progress(command: "argparse._ActionsContainer") -> None:
    command.add_argument(
        "--progress",
        action=_Switch,
        help="show a bar (default: on a terminal, after two seconds)",
    )


def _add_select(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "file",
        metavar="FILE",
        help="CSV, TSV, spaced numbers, JSON, JSON Lines, GeoJSON points, xlsx, Arrow, .npz, Parquet or "
        ".npy, or a folder of the last two; - is standard input",
    )
    add("-k", type=_size, help="how many rows to pick: 50, or a share such as 10%%")
    add(
        "--coverage",
        type=_share,
        metavar="SHARE",
        help="stop once this share of the gap between one pick and all rows is closed; with --radius, "
        "the share of the weight to cover",
    )
    add(
        "--at-most",
        action=_Switch,
        help="lower -k and floors to the rows that there are (default: with --query)",
    )
    add(
        "--radius",
        type=_number_or_name,
        metavar="R",
        help="cover the most within this distance (km for coordinates), or without -k all that can be; "
        "smallest finds the least radius for -k picks",
    )
    add("--min-distance", type=float, metavar="D", help="keep the picks at least so far apart")

    add = command.add_argument_group("comparing rows").add_argument
    add(
        "--similarity",
        type=str.lower,
        metavar="NAME",
        help=f"{SIMILARITIES} (default: haversine for degrees, cosine for text, tanimoto for bit "
        "strings, gower for a table with categories or gaps, else euclidean)",
    )
    add("--alpha", type=float, help="the exponential similarity's reach (default: from the data)")
    add("--p", type=float, help="its power: any positive number, or inf (default: 2)")
    add(
        "--scale",
        choices=["auto", "none", "standard"],
        default="auto",
        help="auto standardises columns whose spreads differ more than tenfold",
    )
    add(
        "--column-weights",
        type=_column_weights,
        metavar="A=2,B=0.5",
        help="for gower; by default each has 1",
    )
    add("--text", metavar="COL", help="embed this column of text, and compare by that")
    add(
        "--model",
        metavar="NAME",
        help="a hub name or a folder (default: all-MiniLM-L6-v2, which is for English)",
    )
    add(
        "--vectors",
        metavar="FILE",
        help="take the features from this file, which has a row for each of FILE's",
    )

    add = command.add_argument_group(
        "travel times (an empty cell, or inf, means no route)"
    ).add_argument
    add(
        "--pairs",
        metavar="SITE,PLACE,DISTANCE",
        help="the columns of a file with a line for each pair",
    )
    add(
        "--transpose",
        action="store_true",
        help="a precomputed matrix has places down and sites across",
    )

    add = command.add_argument_group("groups").add_argument
    add("--group", metavar="COL", help="the column of group labels")
    add(
        "--cap",
        type=_per_group,
        default="proportional",
        metavar="N",
        help="the most picks from a group: N, 30%% of -k, a=3,b=5, equal, none or proportional (the default)",
    )
    add(
        "--floor",
        type=_per_group,
        metavar="N",
        help="the fewest picks from a group: N, 10%% of -k, or a=3,b=5",
    )
    add("--within-groups", action="store_true", help="cover a row only by picks of its own group")

    add = command.add_argument_group("what counts").add_argument
    add("--id", metavar="COL", help="a column that names the rows")
    add("--weight", metavar="COL", help="what each covered row counts for")
    add(
        "--given",
        action="append",
        metavar="ROWS",
        help="rows already owned: a yes/no column, numbers such as 0,5,7, sites' names, or a file; "
        "repeats add up",
    )
    add(
        "--candidates",
        action="append",
        metavar="ROWS",
        help="the only rows that may be picked: a yes/no column, row numbers or sites' names",
    )
    add(
        "--targets",
        metavar="FILE",
        help="cover this file's rows in place of FILE's own; with a matrix, it has the places' weights",
    )
    add("--score", metavar="COL", help="each row's quality or relevance")
    add(
        "--query",
        help="score rows by similarity to this text (with --text) or to numbers such as 1.5,2",
    )
    add(
        "--score-weight",
        type=float,
        default=0.5,
        metavar="W",
        help="from 0 (only coverage) to 1 (only scores); below 1 no copy is picked (default: 0.5)",
    )

    add = command.add_argument_group("the search").add_argument
    add(
        "--objective",
        choices=OBJECTIVES,
        default="facility-location",
        metavar="NAME",
        help=f"{', '.join(OBJECTIVES)} (default: the first)",
    )
    for objective, parameters in OBJECTIVES.items():
        for name, about in parameters.items():
            add(f"--{name}", type=_number_or_name, metavar="X", help=f"for {objective}: {about}")
    add("--cost", metavar="COL", help="what each row costs")
    add("--budget", type=float, metavar="B", help="the most that the picks may cost together")
    add("--approximate", action="store_true", help="give up exactness, for millions of wide rows")
    add("--refine", action="store_true", help="improve the greedy's set by swaps")
    add("--certify", action="store_true", help="prove how near the picks are to the best possible")
    add("--time-limit", type=float, metavar="SECONDS", help="for each of those two")
    add("--stop-at-zero", action="store_true", help="stop when no row gains anything")
    add("--optimizer", choices=["lazy", "stochastic"], default="lazy", help="lazy is exact")
    add("--epsilon", type=float, default=0.01, help="what stochastic may give up (default: 0.01)")
    add(
        "--seed",
        type=int,
        default=0,
        help="random seed for --approximate, --refine and stochastic (default: 0)",
    )

    add = command.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=".csv, .tsv, .parquet, .jsonl or .xlsx (default: CSV on standard output)",
    )
    add(
        "--assignments",
        type=Path,
        metavar="FILE",
        help="write every row's pick, in the same formats",
    )
    add(
        "--report",
        type=Path,
        metavar="FILE",
        help="write a page that explores the selection (.html)",
    )
    add("--plot", type=Path, metavar="FILE", help="draw the picks (.png, .svg or .pdf)")
    add("-q", "--quiet", action="store_true", help="print no summary, only what was left out")

    _add_reading(command)
    running = command.add_argument_group("running")
    running.add_argument(
        "--memory",
        metavar="SIZE",
        help="the most memory for reading and selecting, such as 2GB (default: half of what is free)",
    )
    running.add_argument("--threads", type=int, metavar="N", help="default: one for each core")
    running.add_argument(
        "--device", metavar="NAME", help="cuda or cuda:1, to compare and embed on a GPU"
    )
    running.add_argument(
        "--device-memory",
        metavar="SIZE",
        help="the most of its memory (default: 80%% of what is free)",
    )
    running.add_argument(
        "--scheduler", metavar="ADDRESS", help="the Dask cluster for a folder, with --approximate"
    )
    _add_progress(running)


def _add_lab(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--out",
        type=Path,
        default="lab-output",
        metavar="DIR",
        help="where to write (default: lab-output)",
    )
    add("--seed", type=int, default=0, help="of the points and the partition (default: 0)")
    add(
        "-n",
        "--points",
        type=int,
        default=1000,
        metavar="N",
        help="how many points to make (default: 1000)",
    )
    add("-k", type=_size, default=50, help="the size limit (default: 50)")
    add("--blocks", type=int, default=5, help="of the partition (default: 5)")
    add("--file", help="use the two numeric columns of this file as the points")
    _add_progress(command)
    _add_reading(command)


def parser() -> argparse.ArgumentParser:
    """The whole command line."""
    main = _Parser(
        prog="handful",
        description="Pick the rows that best stand for a data set.",
        epilog="example: handful select cities.csv -k 100 --report cities.html",
    )
    main.add_argument("--version", action="version", version=f"handful {__version__}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")
    about = "pick the rows that best stand for a file"
    _add_select(
        commands.add_parser(
            "select", help=about, description=about, usage="handful select FILE -k K [options]"
        )
    )
    about = "run Bilmes and Iyer's facility location lab"
    _add_lab(commands.add_parser("lab", help=about, description=about))
    return main
