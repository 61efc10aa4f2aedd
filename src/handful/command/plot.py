"""`--plot`."""

from pathlib import Path

import numpy as np

from handful.command.flat_map import Axis, flat_map
from handful.command.job import Job
from handful.figures import new_axes
from handful.figures.picks import name_axes, plot
from handful.selection import Selection


def write_plot(path: Path, job: Job, picks: Selection) -> None:
    """Draw the rows that could be picked, and the picks."""
    from matplotlib.ticker import MaxNLocator

    flat = flat_map(job, [(job.data.X, np.arange(len(job.data.rows)))])
    wide, tall = np.ptp(flat.places[0], axis=0) + 1e-9
    height = float(np.clip(2 + 9.5 * tall / wide, 5, 11)) if flat.is_globe else 11.0
    ax = plot(flat.places[0], picks, job.groups, new_axes(height=height))
    name_axes(ax, [own.name for own in flat.axes])
    for drawn, own in zip((ax.xaxis, ax.yaxis), flat.axes, strict=True):
        if own != Axis(own.name):
            ends = own.offset + own.unit * np.array(drawn.get_view_interval())
            values = np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(*ends))
            values = values[(ends[0] <= values) & (values <= ends[1])]
            shown = np.where(flat.is_globe & (values > 180), values - 360, values)
            drawn.set_ticks(
                (values - own.offset) / own.unit, [f"{x:.10g}".replace("-", "−") for x in shown]
            )
    ax.set_title(f"{len(picks):,} picks from {Path(job.data.table.source).name}", parse_math=False)
    ax.figure.savefig(path, format=path.suffix[1:].lower())  # type: ignore[union-attr]
