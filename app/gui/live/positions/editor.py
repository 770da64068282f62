"""The editor of the settings that say where an experiment goes."""

from app.gui.live.extra_settings import ExtraSettings


class PositionsEditor(ExtraSettings):
    """The list of positions."""

    names = ("positions",)
