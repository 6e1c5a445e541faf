"""Finding the loss among what a network or a step returns."""

import math
import numbers
import re
from collections.abc import Mapping
from typing import Any

import torch

from labkit.core.calls import first_tensor
from labkit.core.tensor import Tensor, to_torch
from labkit.kernels.tracing import tensors_in


def loss_in(outputs: Any) -> Any:
    """Return the part of a network's or a step's outputs that is its loss."""
    while not isinstance(outputs, Tensor | torch.Tensor):
        if isinstance(outputs, Mapping) and "loss" in outputs:
            outputs = outputs["loss"]
        elif isinstance(outputs, Mapping):
            terms = loss_terms_in(outputs)
            return sum(terms[1:], terms[0]) if terms else first_tensor((outputs,))
        elif isinstance(outputs, tuple | list) and outputs:
            outputs = getattr(outputs, "loss", outputs[0])
        else:
            break
    return outputs


def logits_in(outputs: Any) -> Any:
    """Return the `logits` of an output object, and any other output as it is."""
    return outputs["logits"] if isinstance(outputs, Mapping) and "logits" in outputs else outputs


def check_has_a_loss(outputs: Any) -> None:
    if logits_in(outputs) is not outputs and not ("loss" in outputs or loss_terms_in(outputs)):
        raise ValueError(
            "The network returned 'logits' and no 'loss'. Put 'labels' in each batch, or give the "
            "Model a 'loss_fn'. To train a language model, use DataCollatorForLanguageModeling."
        )


def loss_terms_in(outputs: Mapping[Any, Any]) -> list[Any]:
    """Of the single numbers, return the total; or else the losses, as a detector names them."""
    named = {
        str(name).lower(): each
        for name, each in outputs.items()
        if isinstance(each, Tensor | torch.Tensor) and math.prod(each.shape) == 1
    }
    totals = [each for name, each in named.items() if re.fullmatch(r"(loss_)?total(_loss)?", name)]
    return totals if len(totals) == 1 else [each for name, each in named.items() if "loss" in name]


def loss_of(outputs: Any) -> torch.Tensor | float:
    """Return the mean of a step's loss, still on its device; NaN if it gave none."""
    loss = loss_in(outputs)
    if not isinstance(loss, Tensor | torch.Tensor):
        return float(loss) if isinstance(loss, numbers.Real) else math.nan
    data = to_torch(loss).detach()
    return data.float().mean() if data.dim() else data


def named_numbers(outputs: Any) -> dict[str, Any]:
    """Return the single numbers that have names, other than the loss: a VAE's two terms, say."""
    if hasattr(outputs, "_asdict"):
        outputs = outputs._asdict()
    if isinstance(outputs, tuple | list):
        return {name: each for part in outputs for name, each in named_numbers(part).items()}
    # The outputs for a batch of one row are one number too, but they have an axis.
    return {
        str(name): each
        for name, each in (outputs.items() if isinstance(outputs, Mapping) else ())
        if name != "loss" and (isinstance(each, numbers.Real) or getattr(each, "ndim", 1) == 0)
    }


def loss_alone(output: Any) -> Any:
    """Differentiating the logits that come beside a loss would minimise them too."""
    if type(output) in (tuple, list) and output and isinstance(output[0], Mapping):
        return loss_alone(output[0])
    check_has_a_loss(output)
    loss, others = loss_in(output), tensors_in(output)
    is_marked = "loss" in output if isinstance(output, Mapping) else hasattr(output, "loss")
    if isinstance(loss, Tensor) and (is_marked or loss.size == 1 == len(others)):
        return loss
    if not isinstance(loss, Tensor):
        is_clear = False
    elif isinstance(output, Mapping):
        terms = list(map(to_torch, loss_terms_in(output)))
        is_clear = bool(terms) and not any(_is_made_of(term, terms) for term in terms)
    else:  # A smaller tensor further on, that has a gradient, is more likely the loss.
        rivals = (each for each in others[1:] if each.requires_grad and each.numel() <= loss.size)
        is_clear = loss.size == 1 or not list(rivals)
    if others and not is_clear:
        raise ValueError(
            "The network returns several outputs, and it is not clear which is the loss. Return "
            "it first, or in a dict under the key 'loss'; or give the Model a 'loss_fn'."
        )
    return loss


def _is_made_of(term: torch.Tensor, terms: list[torch.Tensor]) -> bool:
    """Tell a total that is returned beside its parts, which would then count twice."""
    parts, nodes = {each.grad_fn for each in terms if each is not term}, {term.grad_fn}
    for _ in range(len(terms) + 2):  # Deep enough for a weighted sum.
        nodes = {below for node in nodes if node for below, _ in node.next_functions if below}
        if nodes & parts:
            return True
    return False
