"""Pictures of selections, in Okabe and Ito's colours, which colour-blind readers can tell apart."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROW_COLOUR, PICK_COLOUR, RANDOM_COLOUR, INK = "#56B4E9", "#D55E00", "#0072B2", "#1A1A1A"


def new_axes(width: float = 10.5, height: float = 11.0) -> "Axes":
    """Axes on a figure that pyplot does not know of. Its layout is fixed, so placed labels stay put."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((width, height), dpi=110)
    FigureCanvasAgg(figure)
    return figure.add_axes((0.8 / width, 1.0 / height, 1 - 1.0 / width, 1 - 1.7 / height))
