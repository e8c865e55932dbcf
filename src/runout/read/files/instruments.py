"""The channels of an instrument's file as recordings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.recording import Recording
from runout.data.roles import ReadOptions
from runout.read.files.channels import recording_of
from runout.read.instruments import read_channels
from runout.read.instruments.channels import TIME, Channel, note_left_out, runs_of
from runout.read.names import unused_name
from runout.read.sources.files import File


def instrument_recordings(file: File, name: str, options: ReadOptions) -> dict[str, Recording]:
    """A recording for each run in a file, by the run's name."""
    findings: list[Finding] = []
    runs = runs_of(file, read_channels(file, options, findings))
    return {run: _recording(file, name, own, findings) for run, own in runs.items()}


def _recording(
    file: File, name: str, channels: Sequence[Channel], findings: list[Finding]
) -> Recording:
    """The channels that have as many samples as the longest, over the same time."""
    channels = [each for each in channels if each.values.ndim == 1]
    timed = [
        each
        for each in channels
        if each.values.dtype.kind in "fiuM" and (not each.axis or each.axis.seconds is not None)
    ]
    if not timed:
        raise InputError(f"{name} holds no signal over time. Give spectra with --traces.")
    longest = max(timed, key=lambda each: (len(each.values), bool(each.axis)))
    variables, rate = dict[str, np.ndarray](), None
    if longest.axis and (times := longest.axis.seconds) is not None:
        variables[TIME], rate = times, longest.axis.rate
    for each in timed:
        if _is_beside(each, longest):
            variables[unused_name(each.name, variables)] = each.values
    recording = recording_of(name, variables)
    others = [each for each in channels if each.name not in recording.channels]
    noted = note_left_out(file, others, "which are no waveforms sampled with the others")
    return replace(
        recording, rate=rate or recording.rate, findings=(*findings, *noted, *recording.findings)
    )


def _is_beside(channel: Channel, longest: Channel) -> bool:
    if len(channel.values) != len(longest.values):
        return False
    spans = [np.ptp(each.axis.values) for each in (channel, longest) if each.axis]
    return len(spans) < 2 or bool(np.isclose(spans[0], spans[1], rtol=1e-3, atol=0))
