"""The types that MindSpore 2.10's constructors insist on, for the programs of `strictness`.

Each rule has lines of the form `classes: arguments`, where a class may be a pattern. The first rule
that an argument breaks decides the error. An argument that has its default value breaks none.
"""

import fnmatch
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from labkit.runtime.strictness import insist, is_strict


class _Rule(NamedTuple):
    expected: str
    holds: Callable[[Any], bool]
    error: type[Exception]
    places: str


def _is_pythons(value: Any) -> bool:
    return isinstance(value, float) or not isinstance(value, np.number | np.bool_)


def _is_no_other_number(value: Any) -> bool:
    return _is_pythons(value) and not isinstance(value, int)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


_RULES = (
    _Rule(
        "a float",
        _is_no_other_number,
        TypeError,
        """
        Adam* LazyAdam AdaMax Lamb: beta1 beta2 eps
        Momentum RMSProp: momentum decay epsilon
        Adadelta Adagrad ProximalAdagrad LARS: rho epsilon accum l1 l2 coefficient
        FTRL: initial_accum learning_rate lr_power l1 l2
        ASGD: lambd alpha t0
        AdaFactor: clip_threshold decay_rate weight_decay
        LazyAdam: weight_decay
        *LR: learning_rate end_learning_rate decay_rate min_lr max_lr power
        GroupNorm InstanceNorm?d: eps momentum
        Dropout?d: p
        GRU LSTM RNN: dropout
        *EmbeddingLookup: max_norm
        CrossEntropyLoss FocalLoss DiceLoss: label_smoothing gamma smooth
        CosineEmbeddingLoss MultiMarginLoss TripletMarginWithDistanceLoss: margin
        ConfusionMatrix: threshold
        """,
    ),
    _Rule(
        "a float",
        lambda value: type(value) is not int,
        TypeError,
        "GaussianNLLLoss PReLU ReduceLROnPlateau: eps w factor",
    ),
    _Rule(
        "True or False",
        lambda value: isinstance(value, bool),
        TypeError,
        "AvgPool3d MaxPool3d: ceil_mode count_include_pad",
    ),
    _Rule(
        "two floats",
        lambda value: not _is_pair(value) or all(map(_is_no_other_number, value)),
        TypeError,
        "AdaFactor Rprop: eps etas step_sizes",
    ),
    _Rule(
        "True, False or None",
        lambda value: isinstance(value, bool),
        ValueError,
        "BatchNorm?d: use_batch_statistics",
    ),
    _Rule(
        "of one of Python's own types",
        _is_pythons,
        TypeError,
        """
        *: in_channels out_channels in1_channels in2_channels has_bias num_features affine
        *: num_groups num_channels vocab_size embedding_size input_size hidden_size bidirectional
        *: learning_rate weight_decay loss_scale use_locking use_nesterov decay_steps warmup_steps
        *: dim_feedforward ignore_index sparse keep_dims is_stair approximate groups channel
        Conv* AvgPool?d MaxPool?d: kernel_size stride padding
        Conv*: dilation group output_padding
        AdaptiveAvgPool?d AdaptiveMaxPool1d: output_size
        *Pad?d: padding value
        GRU LSTM RNN: num_layers batch_first
        ClipByNorm Moments Norm ReduceLogSumExp Softmax Unflatten: axis
        Dropout SGD: p momentum dampening
        LossMonitor TopKCategoricalAccuracy EarlyStopping: per_print_times k patience
        ReduceLROnPlateau: cooldown
        """,
    ),
    _Rule(
        "an int",
        lambda value: not isinstance(value, tuple | list),
        TypeError,
        """
        Conv1d* MaxPool1d: kernel_size stride
        Conv1d*: dilation padding
        """,
    ),
    _Rule(
        "an int or a tuple",
        lambda value: not isinstance(value, list | None),
        TypeError,
        """
        Conv* AvgPool?d MaxPool?d: kernel_size stride
        Conv*: dilation padding
        Conv?dTranspose: output_padding
        AdaptiveAvgPool?d: output_size
        *Pad?d: padding
        Moments: axis
        """,
    ),
    _Rule(
        "an int or a pair",
        lambda value: not isinstance(value, tuple) or len(value) == 2,
        TypeError,
        "Conv2d*: kernel_size stride dilation",
    ),
    _Rule(
        "a str",
        lambda value: isinstance(value, str),
        TypeError,
        """
        AvgPool?d MaxPool?d Conv2d Conv2dBnAct Conv3d*: pad_mode
        RNNCell EarlyStopping: nonlinearity mode
        """,
    ),
    _Rule(
        "in lower case",
        lambda value: not isinstance(value, str) or value.islower(),
        ValueError,
        "Conv1d* Conv2d*: pad_mode",
    ),
    _Rule(
        "'classification' or 'multilabel'",
        lambda value: value in ("classification", "multilabel"),
        TypeError,
        "Accuracy Precision Recall: eval_type",
    ),
    _Rule(
        "a Tensor",
        lambda value: not isinstance(value, int | float | list | tuple | np.generic),
        TypeError,
        "CrossEntropyLoss NLLLoss FocalLoss MultiClassDiceLoss: weight weights",
    ),
    _Rule(
        "other than None",
        lambda value: value is not None,
        ValueError,
        """
        *: params parameters
        BatchNorm?d Conv?d* *Dense GroupNorm InstanceNorm?d LayerNorm *Cell Transformer*: dtype
        CosineEmbeddingLoss CrossEntropyLoss FocalLoss GaussianNLLLoss HingeEmbeddingLoss: reduction
        HuberLoss L1Loss MAELoss MSELoss MarginRankingLoss Multi*MarginLoss NLLLoss: reduction
        LossBase PoissonNLLLoss SampledSoftmaxLoss SmoothL1Loss: reduction
        """,
    ),
)


class Checked:
    """A base of layers, optimizers and schedules, whose constructors' calls it checks."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if is_strict():
            _check_call(cls, args, kwargs)
        return super().__new__(cls)


def check_arguments(owner: str, arguments: Mapping[str, Any]) -> None:
    """In a strict program, refuse what MindSpore's class of this name refuses."""
    for name, value in arguments.items() if is_strict() else ():
        for rule in _rules_for(owner, name):
            insist(rule.holds(value), owner, name, rule.expected, value, rule.error)


def _check_call(kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Check a call of a layer or optimizer, or of a subclass that has kept its constructor.

    Other subclasses are spared, since labkit's own pass on arguments in labkit's forms.
    """
    for base in kind.__mro__:
        if base.__module__.startswith(("labkit.layers.", "labkit.optim.")):
            break
        if "__init__" in vars(base) or base.__module__.startswith("labkit."):
            return
    defaults = _defaults(base)
    given = dict(zip(defaults, args, strict=False)) | kwargs
    if "auto_prefix" in defaults and base is kind:  # It has only a cell's own constructor.
        insist(not given, base.__name__, "arguments", "left out", (*given.values(),), TypeError)
    # By identity, because True and 1 equal 1.0.
    changed = {name: each for name, each in given.items() if each is not defaults.get(name, each)}
    check_arguments(base.__name__, changed)


@functools.cache
def _defaults(kind: type[Any]) -> dict[str, Any]:
    _, *arguments = inspect.signature(kind.__init__).parameters.values()
    return {each.name: each.default for each in arguments}


@functools.cache
def _rules_for(owner: str, argument: str) -> list[_Rule]:
    return [rule for rule in _RULES if argument in _arguments_under(rule, owner)]


def _arguments_under(rule: _Rule, owner: str) -> Iterator[str]:
    for line in rule.places.strip().splitlines():
        classes, arguments = line.split(":")
        if any(fnmatch.fnmatchcase(owner, pattern) for pattern in classes.split()):
            yield from arguments.split()
