"""From a file to its in-focus ISM images or its aligned TranSIM volumes."""

from acquisition.errors import SettingsError
from acquisition.validation import flag
from app.jobs.ism.detector import element_counts
from app.jobs.ism.images import reconstruct_scans
from app.jobs.ism.options import ReconstructOptions
from app.jobs.report import Report
from app.jobs.request import Request
from app.jobs.volumes.planes import aligned


def reconstruct(request: Request[ReconstructOptions]) -> Report:
    options = request.options
    with request.open(elements=element_counts(options)) as series:
        if series.provenance.staggered is None and not options.alignment:
            return reconstruct_scans(request, series)
        for_scans = list(options.model_dump(exclude_defaults=True, exclude={"alignment"}))
        if for_scans:
            raise SettingsError(
                f"{series.path} is a TranSIM recording, and {flag(for_scans[0])} is for ISM scans"
            )
        result, found = aligned(request, series, options.alignment)
        inferred = list(result.provenance.inferred_planes)
        report = Report({"method": "align", **found, "inferred_planes": inferred})
        return request.write(result, report)
