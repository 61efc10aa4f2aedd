"""`handful lab`."""

from argparse import Namespace
from pathlib import Path

from handful import lab
from handful.command import say
from handful.runtime.files import check_writable


def run(arguments: Namespace) -> None:
    """Run the lab on made points, or on a file's."""
    points, out = None, arguments.out
    if arguments.file:
        from handful.command.loading import Loader

        loader = Loader(arguments)
        points = loader.load(arguments.file).X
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
