"""`python -m photonloom.jobs` writes this from the jobs' options."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acquisition.validation import AnyPath
from app.jobs.answers import JobResult
from app.lazy_images import LazyImages

Images: TypeAlias = AnyPath | ArrayLike | LazyImages | JobResult
Int: TypeAlias = int | np.integer[Any]
Float: TypeAlias = float | np.floating[Any] | np.integer[Any]
Bool: TypeAlias = bool | np.bool_
Span: TypeAlias = str | Int | range | slice | tuple[Int | None, Int | None]
Crop: TypeAlias = str | tuple[Span, Span]

def reconstruct(
    file: Images,
    out: AnyPath | None = None,
    *,
    method: Literal['s2ism', 'mid', 'focus', 'apr', 'confocal', 'sum'] = 's2ism',
    iterations: Int | str = 'auto',
    background: Bool = False,
    uncertainty: Bool = False,
    regulariser: Literal['tikhonov', 'tv', 'l1', 'consensus', 'bm3d'] | None = None,
    strength: Float | None = None,
    upsample: Bool = False,
    report: Bool = False,
    keep: Int | Sequence[Int] | NDArray[Any] | str = (),
    analog: Bool | None = None,
    dark_scan: Images | None = None,
    dark_counts: Float | Sequence[Float] | NDArray[Any] | str = (),
    dead_time_ns: Float | None = None,
    dwell_us: Float | None = None,
    ideal_detector: Bool = False,
    save_calibration: Bool = False,
    alignment: AnyPath | JobResult | None = None,
    excitation_nm: Float | Sequence[Float] | NDArray[Any] | str = (),
    emission_nm: Float | Sequence[Float] | NDArray[Any] | str = (),
    na: Float | None = None,
    refractive_index: Float | None = None,
    pixel_nm: Float | None = None,
    detector: AnyPath | None = None,
    element_shape: Literal['square', 'round', 'hexagon'] | None = None,
    exclude: Int | Sequence[Int] | NDArray[Any] | str = (),
    aberrations: Mapping[str, Float] | str = {},
    psf_stack: Images | None = None,
    planes: Int = 2,
    exact: Bool = False,
    rig: AnyPath | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Make the in-focus ISM image, or aligned TranSIM volumes.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .ome.tif, .ome.zarr or .h5. Without it the result
            stays in memory.
        method: For an ISM scan, s2ism sharpens and removes out-of-focus light, mid only sharpens,
            apr and focus need no optics, and confocal and sum are a closed and an open pinhole. It
            is one of s2ism, mid, focus, apr, confocal, sum.
        iterations: With auto, each place keeps the detail that its photons support. Or give one
            number for the whole scan, of which more give a sharper and noisier image, or a rule
            that finds one: halves, flux or snr.
        background: Also save the light that is out of focus, as a further channel.
        uncertainty: Also save the error to expect in each pixel, as a further channel.
        regulariser: Choose one to hold back the noise in a dim scan. It is one of tikhonov, tv, l1,
            consensus, bm3d.
        strength: A stronger regulariser gives a smoother image. Leave this out to have it found
            from the data.
        upsample: Make twice the pixels each way, for a scan whose pixels are too coarse for its
            resolution.
        report: Also draw a page that compares resolution and noise with the detector's sum.
        keep: List other numbers of iterations, such as 5,20, to save as further channels and
            compare.
        analog: Say whether the values sit on a dark offset and are not photon counts, if the
            detector's name or file has it wrong.
        dark_scan: Give a scan taken with the laser off. Otherwise dark counts are found in the scan
            itself, as far as they can be told from haze.
        dark_counts: Give the dark counts in one pixel of one frame, for all elements or for each.
        dead_time_ns: Give how long an element is blind after each count, if the file lacks it. 0
            corrects for none. It is in ns.
        dwell_us: Give the time on each pixel of one frame, if the file lacks it. It is in µs.
        ideal_detector: Take the counts as they are, with no dead time, dark counts or unequal
            elements, to compare with other programs.
        save_calibration: Keep the detector's rotation and size in the file given as `rig`, for
            scans that are too dim to find them in.
        alignment: For TranSIM, give a result of align to use in place of the recording's own.
        excitation_nm: Give the laser's wavelength for each colour, such as 488,640. It is in nm.
        emission_nm: Give the middle of the detected band for each colour, such as 520,670. It is in
            nm.
        na: Give the objective's numerical aperture if the file lacks it.
        refractive_index: Give the immersion's refractive index. Otherwise the NA decides between
            air, water and oil.
        pixel_nm: Give the scan's step in the sample if the file lacks it. It is in nm.
        detector: Name one of spad5x5, spad7x7, airyscan32, spad23, or a TOML or CSV file of the
            elements' positions. Otherwise the number of channels decides.
        element_shape: Change this only if the elements are not shaped as in the named detector. It
            is one of square, round, hexagon.
        exclude: List hot or dead elements to leave out, counted from 0, such as 3,17.
        aberrations: List known aberrations in radians RMS, such as spherical=0.3,coma-x=-0.2.
        psf_stack: Give a z-stack of one bead, with the scan's pixel size, to use measured PSFs in
            place of modelled ones.
        planes: The light is shared out between so many depths, and the one in focus is kept. 1
            removes no background, and more than 2 can help in a thick sample.
        exact: Use the published update without acceleration, to compare with other programs. It
            needs many more iterations.
        rig: Name a rig whose optics and calibration fill in what the file lacks.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`. Its `image` is the result
        as an array, with the axes of the array that was given. Its `axes` names them, and `images`
        has the metadata. Without `out`, its `datasets` has what an HDF5 result holds beside an
        image.

    Example:
        >>> counts = numpy.asarray(photonloom.open_file("cell.h5"))[0, 0]  # (element, y, x)
        >>> optics = {"excitation_nm": 640, "emission_nm": 660, "na": 1.4, "pixel_nm": 40}
        >>> photonloom.reconstruct(counts, axes="CYX", iterations=5, **optics).axes
        'YX'
    """

def export(
    file: Images,
    out: AnyPath | None = None,
    *,
    plane: Int | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Convert a file's images to OME-TIFF, OME-Zarr or HDF5.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .ome.tif, .ome.zarr or .h5. Without it the result
            stays in memory.
        plane: Export only this z, counted from 0.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`. Its `image` is the result
        as an array, with the axes of the array that was given. Its `axes` names them, and `images`
        has the metadata. Without `out`, its `datasets` has what an HDF5 result holds beside an
        image.

    Example:
        >>> photonloom.export("stack.ome.tif", "corner.ome.zarr", crop="0:20,0:30").image.shape
        (6, 20, 30)
    """

def lifetime(
    file: Images,
    out: AnyPath | None = None,
    *,
    irf: Images | None = None,
    irf_lifetime_ns: Float = 0.0,
    method: Literal['s2flism', 'harmonic', 'apr', 'confocal', 'sum'] | None = None,
    iterations: Int | None = None,
    threshold: Float = 0.1,
    smooth_px: Float | None = None,
    laser_mhz: Float | None = None,
    dead_time_ns: Float | None = None,
    dwell_us: Float | None = None,
    exponentials: Int = 1,
    dyes: Int | None = None,
    lifetimes_ns: Float | Sequence[Float] | NDArray[Any] | str = (),
    pulses_ns: Float | Sequence[Float] | NDArray[Any] | str = (),
    cross_talk: Float | Sequence[Float] | NDArray[Any] | str = (),
    excitation_nm: Float | Sequence[Float] | NDArray[Any] | str = (),
    emission_nm: Float | Sequence[Float] | NDArray[Any] | str = (),
    na: Float | None = None,
    refractive_index: Float | None = None,
    pixel_nm: Float | None = None,
    detector: AnyPath | None = None,
    element_shape: Literal['square', 'round', 'hexagon'] | None = None,
    exclude: Int | Sequence[Int] | NDArray[Any] | str = (),
    aberrations: Mapping[str, Float] | str = {},
    psf_stack: Images | None = None,
    planes: Int = 2,
    exact: Bool = False,
    rig: AnyPath | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Find the lifetimes in a FLIM scan, with their errors, or unmix its dyes.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .h5, .ome.tif or .ome.zarr. Without it the result
            stays in memory.
        irf: Give a scan of a scatterer, or a result of response, if the recording holds no
            instrument response.
        irf_lifetime_ns: If that scan is of a dye and not of a scatterer, give the dye's lifetime.
            It is in ns.
        method: A detector array gets s2flism, which removes out-of-focus light, and one detector
            needs none. harmonic is faster but makes no fits. The others leave that light in. It is
            one of s2flism, harmonic, apr, confocal, sum.
        iterations: More iterations give a sharper and noisier image. Leave it out to stop each
            place where its photons run out. Dyes under several lasers get 200.
        threshold: Pixels with less than this share of the brightest pixels' light are left out of
            the plots and the lifetime image.
        smooth_px: Phasors and fits pool their neighbours over this sigma, and intensities do not.
            Leave it out to pool just enough photons. It is in px.
        laser_mhz: Give the laser's repetition rate if the file lacks it or has it wrong. It is in
            MHz.
        dead_time_ns: Give how long an element is blind after each count, if the file lacks it. 0
            corrects for none. It is in ns.
        dwell_us: Give the time on each pixel of one frame, if the file lacks it. It is in µs.
        exponentials: Each pixel's decay is fitted with so many. Two need thousands of photons, and
            a pixel that supports only one keeps one.
        dyes: Say how many dyes the scan holds, to have their lifetimes found and get an image of
            each.
        lifetimes_ns: List the dyes' lifetimes, such as 1.2,3.6, to get an image of each dye. It is
            in ns.
        pulses_ns: List when each laser fires after the first pulse, if the file's laser sequence
            does not say. It is in ns.
        cross_talk: List, dye by dye, the share of its light that each pulse excites. Leave it out
            to have it fitted.
        excitation_nm: Give the laser's wavelength for each colour, such as 488,640. It is in nm.
        emission_nm: Give the middle of the detected band for each colour, such as 520,670. It is in
            nm.
        na: Give the objective's numerical aperture if the file lacks it.
        refractive_index: Give the immersion's refractive index. Otherwise the NA decides between
            air, water and oil.
        pixel_nm: Give the scan's step in the sample if the file lacks it. It is in nm.
        detector: Name one of spad5x5, spad7x7, airyscan32, spad23, or a TOML or CSV file of the
            elements' positions. Otherwise the number of channels decides.
        element_shape: Change this only if the elements are not shaped as in the named detector. It
            is one of square, round, hexagon.
        exclude: List hot or dead elements to leave out, counted from 0, such as 3,17.
        aberrations: List known aberrations in radians RMS, such as spherical=0.3,coma-x=-0.2.
        psf_stack: Give a z-stack of one bead, with the scan's pixel size, to use measured PSFs in
            place of modelled ones.
        planes: The light is shared out between so many depths, and the one in focus is kept. 1
            removes no background, and more than 2 can help in a thick sample.
        exact: Use the published update without acceleration, to compare with other programs. It
            needs many more iterations.
        rig: Name a rig whose optics and calibration fill in what the file lacks.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`. Its `image` is the result
        as an array, with the axes of the array that was given. Its `axes` names them, and `images`
        has the metadata. Without `out`, its `datasets` has what an HDF5 result holds beside an
        image.

    Example:
        >>> decays = photonloom.open_file("flim.h5").decays()  # (y, x, bin, element)
        >>> scatterer = photonloom.open_file("gold.h5").decays()
        >>> result = photonloom.lifetime(decays, axes="YXHC", irf=scatterer, laser_mhz=40, method="sum")
        >>> result.datasets["lifetime_ns"].ndim
        2
    """

def response(
    file: Images,
    out: AnyPath,
    *,
    lifetime_ns: Float = 0.0,
    laser_mhz: Float | None = None,
    dead_time_ns: Float | None = None,
    dwell_us: Float | None = None,
    rig: AnyPath | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Measure each element's response in time, to use again.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .json.
        lifetime_ns: Give the lifetime of the dye that was scanned, or leave it at 0 for a
            scatterer. It is in ns.
        laser_mhz: Give the laser's repetition rate if the file lacks it or has it wrong. It is in
            MHz.
        dead_time_ns: Give how long an element is blind after each count, if the file lacks it. 0
            corrects for none. It is in ns.
        dwell_us: Give the time on each pixel of one frame, if the file lacks it. It is in µs.
        rig: Name a rig file to keep the response in, so that later recordings hold it.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`.

    Example:
        >>> len(photonloom.response("gold.h5", "response.json")["histograms"])
        25
    """

def align(
    file: Images,
    out: AnyPath,
    *,
    z_step_um: Float | None = None,
    pixel_um: Float | None = None,
    dark: Images | None = None,
    rig: AnyPath | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Find where TranSIM's planes lie, from a z-stack of a bead sheet.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .json.
        z_step_um: Give the distance between slices if the file lacks it or has it wrong. It is in
            µm.
        pixel_um: Give a pixel's size in the sample if the file lacks it or has it wrong. It is in
            µm.
        dark: Give a recording with the laser off, to measure the dark level of each column.
        rig: Name a rig file to keep the alignment in, so that later recordings hold it.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`.

    Example:
        >>> found = photonloom.align("beads.ome.tif", "alignment.json")
        >>> depths_um = [plane["z_um"] for plane in found["planes"]]
    """

def beads(
    file: Images,
    out: AnyPath,
    *,
    bead_um: Float = 0.0,
    z_step_um: Float | None = None,
    pixel_um: Float | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Measure the width of beads in x, y and z, plane by plane.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .csv.
        bead_um: Give the beads' diameter to have it taken out of the measured widths. It is in µm.
        z_step_um: Give the distance between slices if the file lacks it or has it wrong. It is in
            µm.
        pixel_um: Give a pixel's size in the sample if the file lacks it or has it wrong. It is in
            µm.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`.

    Example:
        >>> found = photonloom.beads("beads.ome.tif", "widths.csv")
        >>> z_um, y_um, x_um = found["planes"][0]["fwhm_um"]
    """

def densify(
    file: Images,
    out: AnyPath | None = None,
    *,
    factor: Int | None = None,
    model: AnyPath | JobResult | None = None,
    network: Literal['slim', 'tinn', 'tdnn'] = 'slim',
    alignment: AnyPath | JobResult | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Fill in between the planes of a volume with a network.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .ome.tif, .ome.zarr or .h5. Without it the result
            stays in memory.
        factor: Each gap between two planes is divided into so many steps. Leave it out to use what
            the model was trained for.
        model: Give a result of train, in place of a built-in network.
        network: slim suits most data. tinn and tdnn are the thesis's, and far slower; tdnn
            remembers earlier volumes, so that a movie flickers less. It is one of slim, tinn, tdnn.
        alignment: Give a result of align to use in place of the recording's own.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`. Its `image` is the result
        as an array, with the axes of the array that was given. Its `axes` names them, and `images`
        has the metadata. Without `out`, its `datasets` has what an HDF5 result holds beside an
        image.

    Example:
        >>> stack = numpy.asarray(photonloom.open_file("stack.ome.tif"))[0, :, 0]
        >>> stack.shape, photonloom.densify(stack, axes="ZYX", factor=2).image.shape
        ((6, 48, 64), (11, 48, 64))
    """

def train(
    files: Sequence[Images] | AnyPath,
    out: AnyPath,
    *,
    factor: Int = 8,
    network: Literal['slim', 'tinn', 'tdnn'] = 'slim',
    loss: Literal['cosine-ssim', 'mae', 'mse'] = 'cosine-ssim',
    steps: Int = 1500,
    validation: Images | None = None,
    clean: Images | None = None,
    beads: Images | None = None,
    resume: Bool = False,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Train a network for densify on your own dense stacks.

    Args:
        files: A list of inputs, each a file, a folder or pattern of slices, an array, or what
            `open_file` or a job gave.
        out: The result's name, which ends in .safetensors.
        factor: The network learns to fill in a stack from one slice in so many. Match it to the
            spacing of the planes that you will densify.
        network: Each starts from its built-in model. slim trains in minutes. tinn is slower, and
            tdnn also remembers earlier volumes. It is one of slim, tinn, tdnn.
        loss: cosine-ssim weighs the planes midway in a gap most, and suits most data. mae and mse
            are the plain absolute and squared errors. It is one of cosine-ssim, mae, mse.
        steps: Train for so many updates. More take longer, and help if there is much data.
        validation: Give a dense stack to judge the network on. Otherwise part of the input is held
            out for that.
        clean: Give the validation stack taken again with less noise, to score against that too.
        beads: Give a dense stack of beads, to see how wide each method makes them.
        resume: Go on from the checkpoint that a cancelled or interrupted training left.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`.

    Example:
        >>> found = photonloom.train(["stack.ome.tif"], "model.safetensors", factor=2, steps=2)
    """

def traces(
    file: Images,
    out: AnyPath | None = None,
    *,
    diameter_px: Float | None = None,
    rate_hz: Float | None = None,
    min_snr: Float = 2.0,
    offset: Float | None = None,
    baseline_s: str | tuple[Float | None, Float | None] | None = None,
    still: Bool = False,
    cells: Images | None = None,
    ratio_channel: Int | None = None,
    ratio_offset: Float | None = None,
    events: str | None = None,
    marker: str | None = None,
    before_s: Float | None = None,
    after_s: Float | None = None,
    corrected: Bool = False,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Find the active neurons of a recording, and their traces.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .h5. Without it the result stays in memory.
        diameter_px: Give the width of a typical cell, or leave it out to have it found. It is in
            px.
        rate_hz: Give the time points a second if the file does not hold its times. It replaces any
            times that the file has. It is in Hz.
        min_snr: A neuron is kept if its tallest transients are so many times the noise. Raise it
            for fewer, surer neurons.
        offset: Give what the camera reads in the dark. Otherwise a measured dark level is used, or
            else it is estimated from the movie's noise.
        baseline_s: Give the seconds A:B in which the cells rest, such as 0:60, to take each one's
            mean there as its F0 throughout. Otherwise F0 is found, and follows bleaching. It is in
            s.
        still: Skip the motion correction, for a sample that does not move or change focus.
        cells: Give an earlier result of the same field, to read its accepted neurons under the same
            numbers instead of looking for new ones.
        ratio_channel: Also divide each neuron's light by its light in this channel, counted from 0.
        ratio_offset: Give what the ratio's channel reads in the dark. Otherwise it is measured or
            estimated.
        events: Average trials around these times in seconds, such as 10; 20.5; 31, or around those
            in a text or CSV file. Otherwise the recording's stimuli and markers are used, or the
            starts of its trials.
        marker: Average only around the stimuli, markers or events that have this text.
        before_s: A trial starts so many seconds before its event. By default it is 1, or a third of
            the time between events if that is less. It is in s.
        after_s: A trial ends so many seconds after its event. By default it is 2, or two thirds of
            the time between events. A neuron responds if it is brighter in this time than before
            the event. It is in s.
        corrected: Also write the movie with its motion undone, beside the result.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`. Without `out`, its
        `datasets` has what an HDF5 result holds beside an image.

    Example:
        >>> movie = numpy.asarray(photonloom.open_file("movie.ome.tif"))[:, 0, 0]
        >>> result = photonloom.traces(movie, axes="TYX", rate_hz=10)
        >>> result.datasets["dff"].shape == (result["neurons"], len(movie))
        True
    """

def neurons(
    file: Images,
    out: AnyPath,
    *,
    content: Literal['nwb', 'rois', 'dff', 'spikes', 'ratio', 'fluorescence', 'trials'] | None = None,
    rate_hz: Float | None = None,
    subject_id: str | None = None,
    species: str | None = None,
    age: str | None = None,
    sex: Literal['female', 'male', 'hermaphrodite', 'other'] | None = None,
    indicator: str | None = None,
    location: str | None = None,
    started: str | None = None,
    description: str | None = None,
    experimenter: str | None = None,
    institution: str | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Hand on the accepted neurons as NWB, ROIs for Fiji or CSV.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .nwb, .zip or .csv.
        content: Say what to write. Otherwise the result's ending decides, and a CSV file holds
            ΔF/F. It is one of nwb, rois, dff, spikes, ratio, fluorescence, trials.
        rate_hz: Give the time points a second of a result that has no times, for NWB. It is in Hz.
        subject_id: Name the animal or sample.
        species: Give its Latin name, such as Danio rerio.
        age: Give its age, such as 6 days, 12 weeks or P30D.
        sex: Give its sex, if that is known. It is one of female, male, hermaphrodite, other.
        indicator: Name the indicator, such as GCaMP6s.
        location: Name the part of the brain that was imaged.
        started: Give when the recording began, such as 2026-03-04 10:20, if the file does not say.
        description: Say in a sentence what the session was.
        experimenter: Name who did it, as Last, First. Put a semicolon between two people.
        institution: Name where it was done.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`.

    Example:
        >>> photonloom.neurons("traces.h5", "spikes.csv", content="spikes")["neurons"]
        5
    """

def denoised(
    file: Images,
    out: AnyPath | None = None,
    *,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Make a noise-free movie of the accepted neurons, for showing.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .ome.tif, .ome.zarr or .h5. Without it the result
            stays in memory.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`. Its `image` is the result
        as an array, with the axes of the array that was given. Its `axes` names them, and `images`
        has the metadata. Without `out`, its `datasets` has what an HDF5 result holds beside an
        image.

    Example:
        >>> photonloom.denoised("traces.h5", times="0:50").image.shape
        (50, 2, 20, 30)
    """

def destripe(
    file: Images,
    out: AnyPath | None = None,
    *,
    light_from: Literal['left', 'right', 'top', 'bottom', 'left-right', 'top-bottom'] | None = None,
    angles_deg: Float | Sequence[Float] | NDArray[Any] | str = (),
    strength: Float = 1.0,
    bright: Bool = False,
    wavy: Bool = False,
    offset: Float | None = None,
    mask: Images | None = None,
    method: Literal['direct', 'leonardo'] = 'direct',
    wedge_deg: Float = 29.0,
    kernel_px: Int = 49,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Remove the shadows from a light-sheet stack.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .ome.tif, .ome.zarr or .h5. Without it the result
            stays in memory.
        light_from: Name the side of the image where the sheet enters. Otherwise it is taken to
            enter at both ends of the stripes. It is one of left, right, top, bottom, left-right,
            top-bottom.
        angles_deg: List up to five angles within 45°, clockwise from the light's axis, as in -7.5;
            0; 7.5. Leave them out to have them found. It is in °.
        strength: Raise this to have slices corrected on less evidence of stripes, and with them
            more that only look striped.
        bright: Also remove stripes that are brighter than their surroundings. A fibre along the
            light goes with them.
        wavy: Choose this if the stripes bend or fade along their length.
        offset: Give what the camera reads in the dark. Otherwise a measured dark level is used, or
            else it is estimated from the stripes.
        mask: Give an image or stack to protect structures. Where it is not 0, nothing changes.
        method: direct suits most stacks. leonardo fits a network to each slice, which is far
            slower. It is one of direct, leonardo.
        wedge_deg: For leonardo, give how far on either side of the stripes' direction the spectrum
            counts as spoilt. Widen it for wavy stripes. It is in °.
        kernel_px: For leonardo, give the length along the light over which the gain is kept smooth.
            Shorten it for short stripes. It is in px.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`. Its `image` is the result
        as an array, with the axes of the array that was given. Its `axes` names them, and `images`
        has the metadata. Without `out`, its `datasets` has what an HDF5 result holds beside an
        image.

    Example:
        >>> stack = numpy.asarray(photonloom.open_file("stack.ome.tif"))[0, :, 0]
        >>> photonloom.destripe(stack, axes="ZYX", light_from="left").image.shape
        (6, 48, 64)
    """

def fuse(
    files: Sequence[Images] | AnyPath,
    out: AnyPath | None = None,
    *,
    light_from: Literal['left', 'right', 'top', 'bottom'] | None = None,
    along: Literal['illumination', 'detection'] = 'illumination',
    flip: Literal['none', 'x', 'y', 'z', 'xz', 'yz', 'xy', 'xyz'] = 'none',
    registered: Bool = False,
    registration: AnyPath | JobResult | None = None,
    voxel_um: Float | Sequence[Float] | NDArray[Any] | str = (),
    reduce: Int | None = None,
    sparse: Bool = False,
    destripe: Bool = False,
    angles_deg: Float | Sequence[Float] | NDArray[Any] | str = (),
    offset: Float | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Join the sharp parts of two or four light-sheet views.

    Args:
        files: A list of inputs, each a file, a folder or pattern of slices, an array, or what
            `open_file` or a job gave.
        out: The result's name, which ends in .ome.tif, .ome.zarr or .h5. Without it the result
            stays in memory.
        light_from: Name the side from which the first view is lit. Leave it out to have it found.
            It is one of left, right, top, bottom.
        along: Say whether two views were lit from opposite sides or seen from opposite sides. Four
            views differ in both. It is one of illumination, detection.
        flip: Name the axes that are reversed in the views of the back camera. It is one of none, x,
            y, z, xz, yz, xy, xyz.
        registered: Skip the registration, since the flipped back views already lie on the front
            ones.
        registration: Give the registration file of an earlier fuse, such as of a brighter colour,
            to use it again.
        voxel_um: Give the sizes in z, y and x if the files lack them. It is in µm.
        reduce: Find the cut on a copy that is so many times smaller, which is faster. The result
            keeps its full size.
        sparse: Take nothing for a ghost. Choose this if an object that only one view shows is
            missing from the result.
        destripe: Also remove each view's stripes.
        angles_deg: List up to five angles within 45°, clockwise from the light's axis, as in -7.5;
            0; 7.5. Leave them out to have them found. It is in °.
        offset: Give what the camera reads in the dark. Otherwise a measured dark level is used, or
            else it is estimated from the stripes.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`. Its `image` is the result
        as an array, with the axes of the array that was given. Its `axes` names them, and `images`
        has the metadata. Without `out`, its `datasets` has what an HDF5 result holds beside an
        image.

    Example:
        >>> left = numpy.asarray(photonloom.open_file("stack.ome.tif"))[0, :, 0]
        >>> right = numpy.asarray(photonloom.open_file("other_side.ome.tif"))[0, :, 0]
        >>> photonloom.fuse([left, right], axes="ZYX").image.shape
        (6, 48, 64)
    """

def stitch(
    file: Images | Sequence[Images],
    out: AnyPath | None = None,
    *,
    flatten: Bool = True,
    keep_counts: Bool = False,
    refine: Bool = True,
    max_shift_um: Float | None = None,
    stage_axes: Literal['normal', 'flip-x', 'flip-y', 'flip-xy', 'swap', 'swap-flip-x', 'swap-flip-y', 'swap-flip-xy'] | None = None,
    pixel_um: Float | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Join the overlapping positions of one or more files into mosaics.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave. Or a list of them.
        out: The result's name, which ends in .ome.tif, .ome.zarr or .h5. Without it the result
            stays in memory.
        flatten: Correct uneven illumination, if the overlaps clearly show it.
        keep_counts: Copy each pixel as it was measured, with tiles at whole pixels and no blending.
            An ISM scan keeps its elements, so the mosaic can be reconstructed.
        refine: Find each tile's place from its overlaps. Without this, the stage's is used.
        max_shift_um: Look this far from where the stage puts two neighbours. Otherwise it is a
            tenth of a tile. It is in µm.
        stage_axes: Say how the stage's axes run in the image, where normal is down and to the
            right. Leave it out to have it found. It is one of normal, flip-x, flip-y, flip-xy,
            swap, swap-flip-x, swap-flip-y, swap-flip-xy.
        pixel_um: Give the size of a pixel if the file lacks it, or has it wrong. It is in µm.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`. Its `image` is the result
        as an array, with the axes of the array that was given. Its `axes` names them, and `images`
        has the metadata. Without `out`, its `datasets` has what an HDF5 result holds beside an
        image.

    Example:
        >>> mosaic = photonloom.stitch("tiles.ome.tif")
        >>> mosaic["tiles"], mosaic["placed_from_stage"], mosaic.image.shape
        (6, 0, (112, 200))
    """

def figure(
    file: Images,
    out: AnyPath,
    *,
    project: Literal['max', 'mean', 'depth'] | None = None,
    plane: Int | None = None,
    mean_of: Int = 1,
    colour_maps: str | Sequence[str] | NDArray[Any] | str = (),
    black: Float | Sequence[Float] | NDArray[Any] | str = (),
    white: Float | Sequence[Float] | NDArray[Any] | str = (),
    lifetime: Literal['modulation', 'phase', 'fit', 'none'] | None = None,
    range_ns: Float | Sequence[Float] | NDArray[Any] | str = (),
    lifetime_of: Int | None = None,
    video: Literal['time', 'z', 'turn'] | None = None,
    scale_bar: Bool = True,
    bar_um: Float | None = None,
    colour_bar: Bool | None = None,
    time_stamp: Bool | None = None,
    zoom: Int | None = None,
    speed: Float | None = None,
    fps: Float | None = None,
    position: Int | None = None,
    channel: Int | None = None,
    times: Span | None = None,
    crop: Crop | None = None,
    sum_frames: Int = 1,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], object] | None = None,
    on_size: Callable[[int], object] | None = None,
) -> JobResult:
    """Make a PNG picture or an MP4 video, with a scale bar.

    Args:
        file: The input: a file, a folder or pattern of slices, an array, or what `open_file` or a
            job gave.
        out: The result's name, which ends in .png or .mp4.
        project: Show the maximum or the mean along z, or the maximum coloured by its depth. A stack
            is shown as its maximum unless a plane is chosen. It is one of max, mean, depth.
        plane: Show only this z, counted from 0.
        mean_of: Average each time point with those before it, so many in all.
        colour_maps: List a map for each colour, such as green,magenta. There are also grey, cyan,
            yellow, red, blue, magma, inferno, viridis and turbo.
        black: Give the value that is shown as black, for all colours or for each.
        white: Give the value that is shown brightest, for all colours or for each.
        lifetime: Say which lifetime colours a lifetime result, or none for its intensity alone.
            Otherwise it is that of the phasor's modulation. It is one of modulation, phase, fit,
            none.
        range_ns: Give the lifetimes at the two ends of the colour bar, such as 1.5,4. It is in ns.
        lifetime_of: Show the lifetimes of this colour or pulse, counted from 0. Otherwise they are
            those of the first.
        video: Say whether an MP4 goes through time, goes through z, or turns the volume. Otherwise
            it goes through time, if there is more than one time point. It is one of time, z, turn.
        scale_bar: Draw a scale bar, if the pixel size is known.
        bar_um: Give the length of the scale bar. Otherwise a round one is chosen. It is in µm.
        colour_bar: Draw each colour's name and levels. Depth colours and lifetimes get a bar by
            default.
        time_stamp: Write the time on the picture, or the depth in a video through z. Videos get a
            stamp by default.
        zoom: Draw each pixel so many times larger. Otherwise small images are enlarged to about 512
            pixels.
        speed: Play so many times faster than it happened, so that 1 is real time. Time points are
            then held or left out as needed.
        fps: Show so many time points, planes or angles each second.
        position: Take only this stage position, counted from 0. Otherwise all are taken.
        channel: Take only this channel, counted from 0. On an ISM scan it is a colour.
        times: Take only the time points A:B, which are A up to and not including B, counted from 0.
        crop: Take only the rows and columns Y0:Y1,X0:X1, in pixels counted from 0.
        sum_frames: Add up every so many time points into one, before anything else is done.
        axes: The input's axes if it does not name them, with a letter of TZCYX for each. C is the
            channels or a detector's elements. In an array, H is the time bins of decays.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1. If it raises, the job ends and leaves no
            result.
        on_size: Is given the bytes that the result will take, before it is written.

    Returns:
        A dictionary of what the job used and found, with its `warnings`.

    Example:
        >>> photonloom.figure("stack.ome.tif", "stack.png", project="max", zoom=10)["size_px"]
        [480, 640]
    """
