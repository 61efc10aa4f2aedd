"""`handful lab`."""

from argparse import Namespace
from pathlib import Path

from handful import lab
from handful.command import say
from handful.runtime.files import check_writable


def run(arguments: Namespace) -> None:
    """Run the lab on made points, or on a file's."""
    points, out = None, arguments.out
    reading = {
        "columns",
        "exclude",
        "delimiter",
        "quotes",
        "labels",
        "decimal",
        "header",
        "encoding",
        "sheet",
    }
    given = {name for name in reading if getattr(arguments, name) is not None}
    if arguments.file and "points" in getattr(arguments, "seen", ()):
        raise ValueError("-n makes points, so it does not go with --file.")
    if given and not arguments.file:
        raise ValueError(f"--{min(given)} needs --file.")
    if arguments.file:
        from handful.command.loading import Loader

        loader = Loader(arguments)
        points = loader.load(loader.read(arguments.file)).X
        loader.check_options_were_used()
        points = points[:, ::-1] if loader.features.kind == "degrees" else points
        for note in loader.notes:
            say(note)
        for written in ("points.csv", "results.json") if out.is_dir() else ():
            check_writable(out / written, [Path(arguments.file)])
    say(f"Running {len(lab.SIMILARITIES)} similarities, under a size limit and under a matroid.")
    lab.run(
        points,
        out=out,
        n=arguments.points,
        k=arguments.k,
        blocks=arguments.blocks,
        seed=arguments.seed,
        progress=arguments.progress,
    )
    print(f"Open {out / 'index.html'}")
