"""The job `neurons`: a result's accepted neurons as NWB, as ROIs for Fiji, or as CSV."""

from dataclasses import replace

from acquisition.errors import FileError, SettingsError
from acquisition.files.caveats import of_file
from acquisition.files.neurons.reading import NeuronResult
from acquisition.validation import flag
from app.jobs.neurons import csv_tables
from app.jobs.neurons.handing.options import ENDING_OF, FOR_NWB, HandingOptions
from app.jobs.report import Report
from app.jobs.request import Request

_CSV_BYTES = 9  # of one value
_STORED_BYTES = 4
_TIME_BYTES = 8
_LACKING = {
    "spikes": "no spikes: run `traces` on its movie again",
    "ratio": "no ratio: `traces` gives one when it is told a second channel",
    "trials": "no trials: `traces` makes them of the stimuli or markers in a recording",
}
_TITLES = {"nwb": "NWB", "rois": "ROIs", "dff": "ΔF/F", "trials": "Trial averages"}


def neurons(request: Request[HandingOptions]) -> Report:
    content = _content(request)
    with request.open() as series:
        result = NeuronResult(series.path)
    count = len(result.neurons.accepted_rows)
    if not count:
        raise FileError(f"{result.path} has no accepted neuron to hand on")
    has_it = result.trials if content == "trials" else content in result.kinds
    if content in _LACKING and not has_it:
        raise FileError(f"{result.path} has {_LACKING[content]}")
    title = _TITLES.get(content, content.capitalize())
    report = Report(
        {"method": "neurons", "content": content, "neurons": count},
        f"{title} of {count} accepted neurons.",
    )
    if content == "nwb":
        return _as_nwb(request, result, report)
    if content in result.kinds:
        request.expect(_CSV_BYTES * count * result.frames)
    with request.saving([]) as (partial,):
        if content == "rois":
            from app.jobs.neurons.handing.rois import write_rois

            write_rois(result, partial, request.progress)
        elif content == "trials":
            csv_tables.write_trials(result, partial, request.progress)
        else:
            csv_tables.write_traces(result, content, partial, request.progress)
    return report


def _content(request: Request[HandingOptions]) -> str:
    """Options that would have no effect are refused."""
    options, ending = request.options, request.out.suffix.lower()
    content = options.content or next(name for name, own in ENDING_OF.items() if own == ending)
    if ENDING_OF[content] != ending:
        raise SettingsError(
            f"--content {content} needs a name that ends in {ENDING_OF[content]}, "
            f"and not {request.out.name}"
        )
    if cut := list(request.part.model_dump(exclude_defaults=True, exclude={"position"})):
        raise SettingsError(f"`neurons` hands on whole traces: give {flag(cut[0])} to `traces`")
    given = [name for name in FOR_NWB if getattr(options, name) is not None]
    if given and content != "nwb":
        raise SettingsError(f"{flag(given[0])} is only for NWB, and not for {request.out.name}")
    return content


def _inputs_bytes(result: NeuronResult) -> int:
    """Inputs that have gaps share a time for each sample."""
    inputs = result.series.inputs.values()
    timed = max((each.samples for each in inputs if len(each.starts_s) > 1), default=0)
    return _STORED_BYTES * sum(each.samples for each in inputs) + _TIME_BYTES * timed


def _as_nwb(request: Request[HandingOptions], result: NeuronResult, report: Report) -> Report:
    # pynwb takes a second to import.
    from app.jobs.neurons.handing.nwb import write_nwb
    from app.jobs.neurons.handing.nwb_session import check_session, unknown_facts

    options = request.options
    check_session(result, options)
    if unknown := unknown_facts(result, options):
        sentence = f"The NWB file marks as unknown what these would tell: {', '.join(unknown)}."
        report = replace(report, remarks=f"{report.remarks} {sentence}")
    if "--started" in unknown:
        sentence = "It has no date, so the NWB session starts on the placeholder 1 January 1970."
        report = replace(report, warnings=of_file(result.path.name, [sentence]))
    shown = request.with_step(result.series, report)
    values = len(result.kinds) * len(result.neurons.accepted_rows) * result.frames
    request.expect(_STORED_BYTES * values + _inputs_bytes(result))
    with request.saving([]) as (partial,):
        write_nwb(result, shown, options, partial, request.progress)
    return report
