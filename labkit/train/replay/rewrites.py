"""Making a tape fit for a CUDA graph. No rewrite changes a bit of any result."""

import operator

import torch
from torch import fx

from labkit.train.replay.state import NotCapturable
from labkit.train.replay.tape import Tape, aten

_SAME_VALUES = (aten.detach.default, aten.alias.default, aten.lift_fresh.default)


def tidy(tape: Tape, input_count: int, device: torch.device) -> None:
    graph = tape.graph
    _drop_aliases(graph)
    _fold_constants(tape, input_count)
    for node in reversed(graph.nodes):
        if node.op == "call_function" and not node.users and not node.meta.get("has_effects"):
            graph.erase_node(node)
    for node in graph.nodes:
        value = node.meta.pop("value", None)
        if value is None or value.device == device or not node.users:
            continue
        is_number = node.op == "placeholder" and not value.dim() and not node.meta.get("is_state")
        if not is_number and node.target is not operator.getitem:  # As attention's seed is.
            raise NotCapturable(f"part of it computes on the {value.device.type}")


def _drop_aliases(graph: fx.Graph) -> None:
    """A replay builds no autograd graph, so there is none to detach from."""
    for node in list(graph.nodes):
        is_reshaped = any(
            torch.Tag.inplace_view in getattr(u.target, "tags", ()) for u in node.users
        )
        if node.target in _SAME_VALUES and not is_reshaped:
            node.replace_all_uses_with(node.all_input_nodes[0])
            graph.erase_node(node)


def _fold_constants(tape: Tape, input_count: int) -> None:
    """Keep what depends on no input or state. A CUDA graph could not copy it from the host."""
    graph = tape.graph
    given = [node for node in graph.nodes if node.op == "placeholder"]
    fixed = {node for node in given[input_count:] if not node.meta["is_state"]}
    last = given[-1]
    for node in list(graph.nodes):
        if (
            node.op != "call_function"
            or node.meta.get("has_effects")
            or node.meta.get("is_written", True)
            or not fixed.issuperset(node.all_input_nodes)
            or "output" in (user.op for user in node.users)
        ):
            continue
        with graph.inserting_after(last):
            last = graph.placeholder(f"constant_{len(tape.held)}")
        last.meta["value"] = node.meta["value"]
        tape.held.append(node.meta["value"].detach())
        fixed.add(last)
        node.replace_all_uses_with(last)
