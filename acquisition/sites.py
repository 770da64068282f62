"""The places on the slide that an experiment visits."""

from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from acquisition.accessories import Positions
from acquisition.signals.typed import TypedTable, as_tables


class ListedPosition(TypedTable):
    """One of the setting `positions`. What it leaves out is taken from the other settings."""

    name: str = Field("", max_length=200)
    stage_x_um: float | None = Field(None, ge=-2e5, le=2e5)
    stage_y_um: float | None = Field(None, ge=-2e5, le=2e5)
    focus_um: float | None = Field(None, ge=-1e5, le=1e5)


ListedPositions = Annotated[tuple[ListedPosition, ...], BeforeValidator(as_tables)]


class Site(NamedTuple):
    """A listed position, or one tile of it. Each is a series of its own."""

    name: str
    targets: Positions


def sites_of(listed: tuple[ListedPosition, ...], asked: Positions, home: Positions) -> list[Site]:
    """`asked` are the settings' own targets, and `home` adds where the other devices stand."""
    if not listed:
        return [Site("", asked)]
    own = [Positions(**each.model_dump(exclude={"name"})) for each in listed]
    # What one position moves, the others must move back.
    moved = {name for targets in own for name in targets.given()}
    usual = asked.model_copy(update={name: getattr(home, name) for name in moved})
    return [
        Site(each.name, targets.laid_over(usual)) for each, targets in zip(listed, own, strict=True)
    ]
