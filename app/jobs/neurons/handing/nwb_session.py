"""What an NWB file says of its session and subject. What nobody has told us is marked unknown."""

import uuid
from datetime import UTC, datetime

from pynwb import NWBFile
from pynwb.file import Subject

from acquisition.errors import SettingsError
from acquisition.files.hdf5 import storable
from acquisition.files.header import software
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.series import Series
from acquisition.files.stored_provenance import provenance_json
from acquisition.validation import flag
from app.jobs.neurons.handing.options import HandingOptions

UNKNOWN = "unknown"
_ANY_AGE = "P0D/"  # NWB's way to say 0 days or more
_NO_DATE = datetime(1970, 1, 1, tzinfo=UTC)  # NWB cannot do without one
_NO_DATE_NOTE = "The session's start is unknown, and 1 January 1970 is a placeholder."
_WORMS = ("Caenorhabditis elegans", "C. elegans")
_SEX_OF_WORMS = {"male": "XO", "hermaphrodite": "XX"}
_SEX = {"female": "F", "male": "M", "hermaphrodite": "O", "other": "O"}
_WANTED = ("subject_id", "species", "age", "sex", "indicator", "location")


def check_session(result: NeuronResult, options: HandingOptions) -> None:
    """Ask for what NWB needs and cannot mark as unknown."""
    name = result.path.name
    if result.times_s is None and options.rate_hz is None:
        raise SettingsError(f"{name} has no times, which NWB needs: give --rate-hz")
    if result.times_s is not None and options.rate_hz is not None:
        raise SettingsError(f"{name} has its own times, so leave --rate-hz out")
    if options.species in _WORMS and options.sex not in _SEX_OF_WORMS:
        raise SettingsError("for C. elegans, NWB needs --sex male or --sex hermaphrodite")
    started = _started(result.series, options)
    if started and started > datetime.now(UTC):
        raise SettingsError(f"{name} is dated {started}, which is in the future: give --started")


def unknown_facts(result: NeuronResult, options: HandingOptions) -> list[str]:
    """The options that would tell them."""
    unknown = [flag(name) for name in _WANTED if not getattr(options, name)]
    return unknown if _started(result.series, options) else [*unknown, "--started"]


def new_session(shown: Series, options: HandingOptions) -> NWBFile:
    facts = shown.provenance
    started = _started(shown, options)
    description = options.description or f"Calcium imaging, recorded in {facts.steps[0].source}."
    notes = [facts.comment, *(f"Warning: {warning}" for warning in facts.warnings)]
    keywords = ["calcium imaging"]
    if facts.simulated:
        description = f"SIMULATED, and no measurement. {description}"
        keywords.append("simulated")
    if not started:
        notes.append(_NO_DATE_NOTE)
    people = [storable(name.strip()) for name in (options.experimenter or "").split(";")]
    return NWBFile(
        session_description=storable(description),
        identifier=str(uuid.uuid4()),
        session_start_time=started or _NO_DATE,
        experimenter=list(filter(None, people)) or None,
        institution=options.institution and storable(options.institution),
        keywords=keywords,
        notes=storable("\n".join(filter(None, notes))) or None,
        data_collection=provenance_json(shown),
        was_generated_by=[software().split(maxsplit=1)],
        subject=_subject(options, facts.simulated),
    )


def _started(series: Series, options: HandingOptions) -> datetime | None:
    """A time with no zone is taken to be this computer's."""
    try:
        moment = datetime.fromisoformat(options.started or series.provenance.started or "")
        return moment if moment.tzinfo else moment.astimezone()
    except (ValueError, OSError):
        return None


def _subject(options: HandingOptions, is_simulated: bool) -> Subject:
    sexes = _SEX_OF_WORMS if options.species in _WORMS else _SEX
    remarks = ["It is simulated."] if is_simulated else []
    if not options.age:
        remarks.append("Its age was not stated.")
    return Subject(
        subject_id=storable(options.subject_id or ("simulated" if is_simulated else UNKNOWN)),
        species=options.species and storable(options.species),
        age=options.age or _ANY_AGE,
        sex=sexes.get(options.sex or "", "U"),
        description=" ".join(remarks) or None,
    )
