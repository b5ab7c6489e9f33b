"""Selecting galaxies from the archive of the Hyper Suprime-Cam survey, and downloading their images."""

from .downloading import Download, download
from .query import PAPER_BINS, Bin
from .selecting import queries, select
from .service import Archive

__all__ = ["PAPER_BINS", "Archive", "Bin", "Download", "download", "queries", "select"]
