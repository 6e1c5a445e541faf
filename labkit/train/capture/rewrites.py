"""Making a tape quicker. No rewrite changes a bit of any result."""

import operator

import torch
from torch import fx

from labkit.train.capture.state import NotCapturable
from labkit.train.capture.tape import Tape, aten

_SAME_VALUES = (aten.detach.default, aten.alias.default, aten.lift_fresh.default)


def tidy(tape: Tape, input_count: int, device: torch.device) -> None:
    graph = tape.graph
    _drop_aliases(graph)
    _pool_before_relu(graph)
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
            node.replace_all_uses_with(_first(node))
            graph.erase_node(node)


def _pool_before_relu(graph: fx.Graph) -> None:
    """The two commute, and after pooling there are fewer values, for the gradient too."""
    pooling, unpooling = aten.max_pool2d_with_indices, aten.max_pool2d_with_indices_backward
    for relu in [node for node in graph.nodes if node.target is aten.relu.default]:
        users = {user.target: user for user in relu.users}
        kinds = pooling.default, unpooling.default, aten.threshold_backward.default
        if len(relu.users) != 3 or set(users) != set(kinds):
            continue
        pool, unpool, mask = (users[kind] for kind in kinds)
        maxima, *others = pool.users
        x = _first(relu)
        if (
            list(unpool.users) != [mask]
            or maxima.args[1] != 0
            or any(set(indices.users) != {unpool} for indices in others)
            or any(node.meta.get("is_written", True) for node in (x, relu, maxima, unpool))
        ):
            continue
        pool.replace_input_with(relu, x)
        unpool.replace_input_with(relu, x)
        with graph.inserting_after(maxima):
            pooled = graph.call_function(aten.relu.default, (maxima,))
        maxima.replace_all_uses_with(pooled, lambda user, new=pooled: user is not new)
        with graph.inserting_before(unpool):
            masked = graph.call_function(mask.target, (_first(unpool), pooled, 0))
        unpool.update_arg(0, masked)
        mask.replace_all_uses_with(unpool)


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


def _first(node: fx.Node) -> fx.Node:
    operand = node.args[0]
    assert isinstance(operand, fx.Node)
    return operand
