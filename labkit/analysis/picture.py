"""The figure class of all static pictures. Importing this module imports matplotlib."""

from matplotlib.figure import Figure

from labkit.analysis.style import PICTURE_WIDTH, as_png


class Picture(Figure):
    """A notebook shows a plain Figure only once pyplot has been used."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return as_png(self), {"width": PICTURE_WIDTH}
