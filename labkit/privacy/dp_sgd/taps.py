"""Noting where a forward pass uses its weights, so that the rows' gradients follow from that.

It sees torch's functions and not modules, so cells, torch modules and functional code look alike.
A use that is noted runs on a stand-in for the weight. So if a gradient still reaches the weight
itself, the pass has used it in some other way too.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.overrides import TorchFunctionMode

from labkit.kernels import dense
from labkit.kernels.precision import at_least_float32
from labkit.privacy.dp_sgd.row_gradients import Built, Factored, Term, of_convolution
from labkit.runtime.torch_internals import base_of, version_of

Tensor = torch.Tensor
Formula = Callable[[Tensor, Tensor], Term]  # Of a call's input, and its output's gradient.

# These keep a weight's elements in their order.
_RELABELLINGS = frozenset(
    getattr(Tensor, name)
    for name in "to float half bfloat16 contiguous view reshape squeeze unsqueeze".split()  # noqa: SIM905
)
_PRODUCTS = frozenset({torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__})
_SUMS = frozenset({torch.add, Tensor.add, Tensor.__add__, Tensor.__radd__})
_CONVOLUTIONS = frozenset({torch.conv1d, torch.conv2d, torch.conv3d})
# Each with whether its weights go by the second axis, and not by the last ones.
_NORMS = {F.layer_norm: False, F.rms_norm: False}
_NORMS |= dict.fromkeys((F.group_norm, torch.group_norm, F.instance_norm, F.batch_norm), True)
# These can move rows to places that depend on the data.
_PICKS = frozenset(
    getattr(owner, name)
    for owner in (torch, Tensor)
    for name in """__getitem__ __setitem__ __iter__ index_select gather take take_along_dim scatter
    scatter_ scatter_add scatter_add_ index_add index_add_ index_copy index_copy_ index_put
    index_put_ masked_select masked_scatter masked_scatter_ select unbind roll sort""".split()  # noqa: SIM905
    if hasattr(owner, name)
)


@dataclasses.dataclass(slots=True)
class Use:
    """One call. The first axis of its input and of its output should hold the rows, in order."""

    formulas: list[tuple[int, Formula]]  # By the weight's number.
    input: Tensor
    edge: GradientEdge
    length: int  # Of that axis.
    version: int

    def terms(self, gradient: Tensor) -> list[tuple[int, Term]]:
        if version_of(self.input) != self.version:
            raise RuntimeError("A layer's input was changed in place, but its gradient needs it.")
        x = at_least_float32(self.input) if self.input.is_floating_point() else self.input
        gradient = at_least_float32(gradient)
        return [(number, formula(x, gradient)) for number, formula in self.formulas]


class Taps(TorchFunctionMode):
    """Collects the `uses` of some weights, given by number, in a pass over so many rows."""

    def __init__(self, weights: Mapping[int, Tensor], rows: int) -> None:
        super().__init__()
        self.uses: list[Use] = []
        self.may_move_rows = False
        self._rows = rows
        # By id. The tensor is kept, so that no other gets that id.
        self._known = {id(weight): (number, weight) for number, weight in weights.items()}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _PICKS and self.uses and not _keeps_the_first_axis(func, args):
            self.may_move_rows = True
        has_weights = not self._known.keys().isdisjoint(map(id, (*args, *kwargs.values())))
        if has_weights and torch.is_grad_enabled() and all(issubclass(t, Tensor) for t in types):
            noted = self._noted(func, args, kwargs)
            if noted is not None:
                return noted
        return func(*args, **kwargs)

    def _noted(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor | None:
        if func in _RELABELLINGS and id(args[0]) in self._known:
            return self._relabelled(args[0], func(*args, **kwargs))
        if func is F.linear or func is dense.linear:
            return self._linear(*args, **kwargs)
        if func in _CONVOLUTIONS:
            return self._convolution(func, *args, **kwargs)
        if func is F.embedding:
            return self._embedding(*args, **kwargs)
        if func is torch.group_norm and len(args) == 5:  # As labkit's own layer calls it.
            kwargs, args = dict(zip(("weight", "bias", "eps"), args[2:], strict=True)), args[:2]
        if func in _NORMS and kwargs.get("weight") is not None:
            return self._norm(func, args, kwargs)
        if func is torch.addmm and not kwargs and args[0].dim() == 1:
            return self._addmm(*args)
        if (func in _PRODUCTS or func in _SUMS) and len(args) == 2 and not kwargs:
            x, weight = args if id(args[1]) in self._known else reversed(args)
            return self._elementwise(x, weight, func in _PRODUCTS)
        return None

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
        if input.dim() < 2 or weight.dim() != 2 or not self._holds_the_rows(input):
            return None
        rows = input.flatten(0, -2)
        output = dense.linear_for(rows, weight)(rows, *self._stand_ins(weight, bias))
        by_row = self._by_row
        formulas = (weight, lambda x, g: Factored(by_row(g), by_row(x))), (bias, self._of_bias)
        return self._note(input, output, formulas).unflatten(0, input.shape[:-1])

    def _addmm(self, bias: Tensor, x: Tensor, weight: Tensor) -> Tensor | None:
        if not self._holds_the_rows(x):
            return None
        own_bias, own_weight = self._stand_ins(bias, weight)
        by_row = self._by_row
        formulas = (weight, lambda x, g: Factored(by_row(x), by_row(g))), (bias, self._of_bias)
        return self._note(x, torch.addmm(own_bias, x, own_weight), formulas)

    def _convolution(
        self,
        func: Any,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor | None:
        if input.dim() != weight.dim() or len(input) != self._rows or id(input) in self._known:
            return None
        output = func(input, *self._stand_ins(weight, bias), stride, padding, dilation, groups)
        kernel = weight.shape[2:]
        steps, gaps = _for_each_axis(stride, kernel), _for_each_axis(dilation, kernel)
        if padding == "same":
            totals = [gap * (size - 1) for gap, size in zip(gaps, kernel, strict=True)]
            margins = [(total // 2, total - total // 2) for total in totals]
        else:
            margins = [(n, n) for n in _for_each_axis(0 if padding == "valid" else padding, kernel)]
        formulas = (
            (weight, lambda x, g: of_convolution(x, g, kernel, steps, margins, gaps, groups)),
            (bias, lambda x, g: Built(g.flatten(2).sum(2))),
        )
        return self._note(input, output, formulas)

    def _embedding(self, ids: Tensor, weight: Tensor, **options: Any) -> Tensor | None:
        if ids.dim() > 1 and len(ids) == 1:  # Positions, which all rows share.
            ids = ids.expand(self._rows, *ids.shape[1:])
        is_plain = options["max_norm"] is None and not options["scale_grad_by_freq"]
        if not (is_plain and self._holds_the_rows(ids)):
            return None
        output = F.embedding(ids.flatten(), *self._stand_ins(weight), **options)
        rows, by_row, padding = self._rows, self._by_row, options["padding_idx"]

        def formula(ids: Tensor, gradient: Tensor) -> Term:
            ids, gradient = ids.reshape(rows, -1).long(), by_row(gradient)
            if padding is not None:
                gradient = gradient.masked_fill((ids == padding % len(weight))[..., None], 0)
            return Factored(ids, gradient)

        return self._note(ids, output, [(weight, formula)]).unflatten(0, ids.shape)

    def _norm(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
        """Normalise without the weights, and then apply those as any factor and term."""
        weights = {
            name: kwargs[name] for name in ("weight", "bias") if kwargs.get(name) is not None
        }
        output = func(*args, **kwargs | dict.fromkeys(weights))
        dtype = output.dtype
        for name, weight in weights.items():
            if _NORMS[func]:
                weight = self._relabelled(weight, weight.view(-1, *[1] * (output.dim() - 2)))
            noted = self._elementwise(output, weight, name == "weight")
            if noted is None:
                noted = output * weight if name == "weight" else output + weight
            output = noted
        return output.to(dtype)

    def _elementwise(self, x: Any, weight: Tensor, is_product: bool) -> Tensor | None:
        if not (isinstance(x, Tensor) and id(weight) in self._known and self._holds_the_rows(x)):
            return None
        shape, rows = (1,) * (x.dim() - weight.dim()) + tuple(weight.shape), self._rows
        if weight.dim() > x.dim() or shape[0] != 1:
            return None
        (own,) = self._stand_ins(weight)

        def formula(x: Tensor, gradient: Tensor) -> Term:
            values = (gradient * x if is_product else gradient).unflatten(0, (rows, -1))
            return Built(values.sum_to_size(rows, *shape).reshape(rows, -1))

        # A sum's gradient needs no input, which may then be changed in place.
        output = x * own if is_product else x + own
        return self._note(x if is_product else x.new_empty(len(x), 0), output, [(weight, formula)])

    def _note(self, x: Tensor, output: Tensor, formulas: Sequence[tuple[Any, Formula]]) -> Tensor:
        if base_of(output) is not None:  # Writing to a view would take its node out of the graph.
            output = output.clone()
        own = [(self._known[id(w)][0], each) for w, each in formulas if id(w) in self._known]
        x = x.detach()
        self.uses.append(Use(own, x, get_gradient_edge(output), len(output), version_of(x)))
        return output

    def _relabelled(self, weight: Tensor, result: Tensor) -> Tensor:
        if id(weight) in self._known and result.is_floating_point():
            self._known[id(result)] = self._known[id(weight)][0], result
        return result

    def _stand_ins(self, *weights: Any) -> list[Any]:
        return [w.detach().requires_grad_() if id(w) in self._known else w for w in weights]

    def _holds_the_rows(self, x: Tensor) -> bool:
        is_whole = x.dim() > 0 and x.numel() > 0 and len(x) % self._rows == 0
        return is_whole and id(x) not in self._known

    def _by_row(self, values: Tensor) -> Tensor:
        return values.reshape(self._rows, -1, values.shape[-1])

    def _of_bias(self, x: Tensor, gradient: Tensor) -> Term:
        by_row = self._by_row(gradient)
        return Built(by_row[:, 0] if by_row.shape[1] == 1 else by_row.sum(1))


def _keeps_the_first_axis(func: Any, args: Sequence[Any]) -> bool:
    if func is not Tensor.__getitem__:
        return False
    parts = args[1] if isinstance(args[1], tuple) and args[1] else (args[1],)
    is_plain = all(isinstance(each, slice | int | None) or each is ... for each in parts)
    return not args[0].requires_grad or (is_plain and not isinstance(parts[0], int))


def _for_each_axis(value: Any, kernel: Sequence[int]) -> list[int]:
    values = list(value) if isinstance(value, Sequence) else [value]
    return values * (len(kernel) // len(values))
