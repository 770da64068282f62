"""What both destripers are told of the stripes, and the limits that they keep to."""

from dataclasses import dataclass

MOST_GAIN = 20.0
LEAST_KNOWN_SHARE = 0.02  # of a slice's pixels; with fewer it is left as it is


@dataclass(frozen=True)
class Stripes:
    """What is expected of the stripes."""

    one_sided: bool = True  # lit from one side, so that a shadow only grows along the light
    bright: bool = False  # whether some stripes add light
    wavy: bool = False
    strength: float = 1.0  # above 1, less evidence is asked for

    @property
    def only_grow(self) -> bool:
        """Whether a shadow can only deepen along the light."""
        return self.one_sided and not self.bright
