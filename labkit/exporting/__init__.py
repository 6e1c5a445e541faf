"""Writing a network to a file that runs elsewhere, and running such a file."""

from labkit.exporting.exporter import export
from labkit.exporting.graph_cell import GraphCell, load

__all__ = ["GraphCell", "export", "load"]
