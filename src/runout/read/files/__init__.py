"""Inputs that come as one file per unit: recordings and pictures."""

from runout.read.files.listing import FILE, FileListing
from runout.read.files.pictures import Levels, levels_of, list_pictures, read_picture
from runout.read.files.recordings import list_recordings, read_recording, read_signals

__all__ = [
    "FILE",
    "FileListing",
    "Levels",
    "levels_of",
    "list_pictures",
    "list_recordings",
    "read_picture",
    "read_recording",
    "read_signals",
]
