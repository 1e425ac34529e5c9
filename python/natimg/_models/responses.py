"""The named tuple of every layer's outputs, whose fields depend on the model."""

from collections import namedtuple
from functools import cache
from typing import Any

from natimg._utils.types import Array


@cache
def _responses_class(names: tuple[str, ...]) -> Any:
    def reduce(responses: Any) -> Any:  # since pickle cannot import the class
        return as_responses, (responses._asdict(),)

    fields = namedtuple("Responses", names)  # type: ignore[misc]
    return type("Responses", (fields,), {"__slots__": (), "__reduce__": reduce})


def as_responses(outputs: dict[str, Array]) -> Any:
    return _responses_class(tuple(outputs))(**outputs)
