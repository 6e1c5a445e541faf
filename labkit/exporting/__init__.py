"""Writing a network to a file that runs elsewhere, and running such a file."""

from labkit.exporting.graph_cell import GraphCell, load
from labkit.exporting.saving import export

__all__ = ["GraphCell", "export", "load"]
