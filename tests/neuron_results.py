"""A small result of `traces` whose every value is known, written without a movie."""

from pathlib import Path

import numpy as np
from scipy import sparse

from acquisition.files.events import Event
from acquisition.files.neurons.table import Neurons, Source, Traces, Trials
from acquisition.files.neurons.writing import MovieFacts, as_shown, write_neurons
from acquisition.files.provenance import Provenance, Step
from acquisition.files.series import Series, Shape, for_each_plane

PLANES, HEIGHT, WIDTH = 2, 20, 30
OFFSET = 100.0
RATE_HZ = 10.0
# The plane, rows and columns of each neuron. The first two are halves of one cell.
BOXES = [
    (0, slice(2, 6), slice(3, 6)),
    (0, slice(2, 6), slice(6, 8)),
    (0, slice(12, 15), slice(20, 27)),
    (1, slice(8, 13), slice(10, 14)),
    (1, slice(1, 4), slice(22, 26)),
]
RESTING = np.array([50.0, 200.0, 80.0, 60.0, 90.0])  # in counts above the offset
ONSETS = np.arange(20, 190, 20)
DARK = range(7, 10)  # the time points that are spoilt


def known_traces(frames=200):
    """The first three fire at every marker, and the last two together at other times."""
    random = np.random.default_rng(3)
    spikes = np.zeros((len(BOXES), frames), np.float32)
    spikes[:3, ONSETS] = [[1.0], [0.5], [0.8]]
    spikes[3:, [13, 51, 97, 128, 175]] = 1
    decay = np.exp(-np.arange(40) / 4)
    dff = np.array([np.convolve(row, decay)[:frames] for row in spikes])
    dff += random.normal(0, 0.02, dff.shape)
    fluorescence = OFFSET + RESTING[:, None] * (1 + dff)
    dff[:, DARK] = spikes[:, DARK] = np.nan
    tables = np.array([fluorescence, dff, spikes, 2 * (1 + dff)], np.float32)
    return [Traces(*tables[:, row]) for row in range(len(BOXES))]


def drawn_mask():
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[16:19, 1:6] = True
    return mask


def known_trials(traces):
    lag = np.arange(-5, 10)
    cut = np.array([each.dff[ONSETS[:, None] + lag] for each in traces])[:, None]
    average = cut.mean(axis=2)
    responsive = np.arange(len(traces))[:, None] < 3
    return Trials(
        conditions=("Lumière, 5 s",),
        condition=np.zeros(len(ONSETS), int),
        onset=ONSETS,
        onset_s=ONSETS / RATE_HZ,
        lag=lag,
        lag_s=lag / RATE_HZ,
        average=average,
        error=cut.std(axis=2, ddof=1) / np.sqrt(len(ONSETS)),
        response=average[..., 5:].mean(axis=-1) - average[..., :5].mean(axis=-1),
        p_value=np.where(responsive, 0.001, 0.5),
        responsive=responsive,
    )


def write_known(path: Path, frames=200, *, timed=True, count=5, inputs=(), **facts) -> Path:
    """With the first `count` neurons. Further keywords are fields of its provenance."""
    shape = Shape(frames, PLANES, 1, HEIGHT, WIDTH)
    told = {
        "steps": (Step(job="traces", source="movie.tif", found={"neurons": count}),),
        "depths_um": (0.0, 12.0),
    }
    if timed:
        told["times_s"] = for_each_plane(np.arange(frames) / RATE_HZ, shape)
        told["started"] = "2026-03-04T10:20:30+01:00"
        told["markers"] = tuple(
            Event(trigger=onset, time_s=onset / RATE_HZ, text="Lumière, 5 s")
            for onset in ONSETS.tolist()
        )
    series = Series(
        path=Path("movie.tif"),
        format="TIFF",
        shape=shape,
        dtype=np.dtype(np.float32),
        read=lambda time, z: np.zeros((1, HEIGHT, WIDTH)),
        inputs=dict(inputs),
        pixel_size_um=(0.5, 0.25),
        provenance=Provenance(**told | facts),
    )
    traces = known_traces(frames)
    masks = np.zeros((len(BOXES), HEIGHT, WIDTH), np.float32)
    mean = np.full((PLANES, HEIGHT, WIDTH), OFFSET + 10, np.float32)
    for row, (plane, rows, columns) in enumerate(BOXES):
        masks[row, rows, columns] = 1
        mean[plane, rows, columns] = np.delete(traces[row].fluorescence, DARK).mean()
    neurons = Neurons.of(
        mean.shape,
        [plane for plane, _, _ in BOXES],
        sparse.csr_array(masks.reshape(len(BOXES), -1)),
        snr=[50, 40, 30, 20, 10],
        p_value=1e-9,
        decay_s=0.4,
        group=[1, 1, 1, 2, 2],
    )
    spoilt = np.zeros((frames, PLANES), np.uint8)
    spoilt[DARK] = 2
    movie = MovieFacts(
        mean_image=mean,
        shift_px=np.broadcast_to(np.float32([0.5, -1.5]), (frames, PLANES, 2)),
        motion_left_px=np.full((frames, PLANES), 0.1, np.float32),
        spoilt=spoilt,
        stretches=[range(frames)],
        offset=OFFSET,
        offset_source="given",
        source=Source(path=str(path.with_name("movie.tif"))),
    )
    correlation = np.corrcoef([np.delete(each.dff, DARK) for each in traces]).astype(np.float32)
    write_neurons(
        path,
        as_shown(series),
        movie,
        neurons.first(count),
        traces[:count],
        correlation=correlation[:count, :count],
        trials=known_trials(traces[:count]) if timed and count else None,
        with_ratio=True,
    )
    return path
