"""A matplotlib figure that shows itself in a notebook. Importing it is slow."""

import io

from matplotlib.figure import Figure


class ShownFigure(Figure):
    """A plain one does so only after pyplot has been used."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()
