"""The names that a function's code reads."""

import dataclasses
import dis
import types

_OUTER_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_GLOBAL_WRITES = ("STORE_GLOBAL", "DELETE_GLOBAL")


@dataclasses.dataclass
class Reads:
    """What a function mentions, the functions within it included."""

    # Each a global's or an enclosing function's name, and then the attributes taken of it.
    globals: list[list[str]] = dataclasses.field(default_factory=list)
    variables: list[list[str]] = dataclasses.field(default_factory=list)
    attributes: set[str] = dataclasses.field(default_factory=set)
    strings: set[str] = dataclasses.field(default_factory=set)  # `hasattr` may be given one.
    written: set[str] = dataclasses.field(default_factory=set)  # Of the globals and variables.
    written_attributes: set[str] = dataclasses.field(default_factory=set)
    assigns_items: bool = False
    imports: list[str] = dataclasses.field(default_factory=list)


def reads_of(code: types.CodeType, reads: Reads | None = None) -> Reads:
    reads = Reads() if reads is None else reads
    path: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in _ATTRIBUTE_LOADS:
            reads.attributes.add(step.argval)
            path.append(step.argval)
        elif step.opname in (*_OUTER_LOADS, *_GLOBAL_WRITES):
            path = [step.argval]
            (reads.variables if step.opname == "LOAD_DEREF" else reads.globals).append(path)
        elif step.opname != "EXTENDED_ARG":
            path = []
        if step.opname in (*_GLOBAL_WRITES, "STORE_DEREF"):
            reads.written.add(step.argval)
        if step.opname == "STORE_ATTR":
            reads.written_attributes.add(step.argval)
        reads.assigns_items |= step.opname == "STORE_SUBSCR"
        if step.opname == "IMPORT_NAME":
            reads.imports.append(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            reads_of(constant, reads)
        elif isinstance(constant, str):
            reads.strings.add(constant)
    return reads
