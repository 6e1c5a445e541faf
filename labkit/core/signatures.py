"""Signatures as `?` and `help` should show them: with the kinds of value that users pass."""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Hashable
from types import NoneType, UnionType
from typing import Annotated, Any


class _Text(str):
    """An annotation that prints without quotes."""

    __repr__ = str.__str__


def for_users(signature: inspect.Signature) -> inspect.Signature:
    """A kernel is annotated with torch's tensors and their checks; its callers pass `Tensor`s."""
    parameters = [
        each.replace(annotation=_text_of(each.annotation)) for each in signature.parameters.values()
    ]
    returned = _text_of(signature.return_annotation)
    return signature.replace(parameters=parameters, return_annotation=returned)


def show_for_users(
    function: Callable[..., Any], kernel: Callable[..., Any], shown: str = ""
) -> None:
    """Give a function its kernel's signature. `shown` renames its first parameters."""
    signature = for_users(inspect.signature(kernel))
    if shown:
        parameters = list(signature.parameters.values())
        for place, name in enumerate(shown.split()):
            parameters[place] = parameters[place].replace(name=name)
        signature = signature.replace(parameters=parameters)
    vars(function)["__signature__"] = signature


@functools.cache
def plain_signature(*names: str) -> inspect.Signature:
    either = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, either) for name in names])


class CallSignature:
    """The `__signature__` of objects whose `__call__` hands its arguments to the method `name`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, kind: type[Any]) -> inspect.Signature:
        if instance is not None:
            return for_users(inspect.signature(getattr(instance, self._name)))
        signature = inspect.signature(kind.__init__)
        return for_users(signature.replace(parameters=list(signature.parameters.values())[1:]))


def _text_of(annotation: Any) -> Any:
    return (_remembered if isinstance(annotation, Hashable) else _written)(annotation)


def _written(annotation: Any) -> Any:
    if annotation is inspect.Parameter.empty:
        return annotation
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _text_of(parts[0])
    if origin in (typing.Union, UnionType):
        return _Text(" | ".join("None" if each is NoneType else _text_of(each) for each in parts))
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return _Text(re.sub(r"\b(?:[a-z_]\w*\.)+(?=\w)", "", text))


_remembered = functools.cache(_written)  # A thousand operators share a few annotations.
