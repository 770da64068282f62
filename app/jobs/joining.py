"""One answer for a job that was run on several positions."""

from typing import Any

from acquisition.files.caveats import some_numbers


def joined(answers: list[dict[str, Any]], positions: list[int]) -> dict[str, Any]:
    """The first position's answer, with the warnings of all. One that only some have names them."""
    if len(answers) == 1:
        return answers[0]
    by_position = dict(zip(positions, answers, strict=True))
    warned_at: dict[str, list[int]] = {}
    for position, answer in by_position.items():
        for sentence in answer["warnings"]:
            warned_at.setdefault(sentence, []).append(position)
    warnings = []
    for sentence, own in warned_at.items():
        if len(own) < len(positions):
            warnings.append(f"{sentence} (At position {some_numbers(own)}.)")
        else:
            warnings.append(sentence)
    return answers[0] | {"warnings": warnings, "by_position": by_position}
