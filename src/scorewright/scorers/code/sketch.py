"""As much of a returned value as the source shows, and the feedback keys that follow from it."""

from dataclasses import dataclass
from enum import Enum, auto

from scorewright.scorers.code.worker.results import FIELDS


class Blank(Enum):
    BARE = auto()
    """A number, a boolean or text."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class Either:
    """Each option is returned on some path."""

    options: list["Sketch"]


@dataclass(frozen=True)
class OneOf:
    """The values given to a variable, of which some may never be returned."""

    options: list["Sketch"]


Sketch = Blank | Either | OneOf | str | dict[str | Blank, "Sketch"] | list["Sketch"] | None


def keys(sketch: Sketch, name: str | None) -> list[str]:
    """`name` is the key of a bare value, or None where a bare value is not accepted."""
    match sketch:
        case Blank.BARE | str():
            return [name] if name else []
        case Either(options):
            return [key for option in options for key in keys(option, name)]
        case OneOf([first, *others]):
            elsewhere = [keys(option, name) for option in others]
            return [key for key in keys(first, name) if all(key in each for each in elsewhere)]
        case list():
            return [key for item in sketch for key in keys(item, None)]
        case {"key": key} if isinstance(sketch, dict):
            return _texts(key) if sketch.get("score") is not None or sketch.get("value") is not None else []
        case {"results": results} if isinstance(sketch, dict) and len(sketch) == 1:
            return ["results"] if results is Blank.BARE else keys(results, None)
        case dict():
            # An entry that cannot be read may be "key", which would make fields of "score" and "value".
            reserved = FIELDS if Blank.UNKNOWN in sketch else {"comment"}
            named = [key for key, value in sketch.items() if value is not None and not isinstance(value, dict | list)]
            return [key for key in named if isinstance(key, str) and key not in reserved]
    return []


def _texts(sketch: Sketch) -> list[str]:
    if isinstance(sketch, Either):
        return [text for option in sketch.options for text in _texts(option)]
    return [sketch] if isinstance(sketch, str) else []
