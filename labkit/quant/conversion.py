"""Turning a network into one that trains for quantisation."""

import enum
import warnings
from typing import Any, TypeVar

from labkit import ops
from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.layers.activations import HSigmoid, HSwish, LeakyReLU
from labkit.layers.basic import Dense, Identity
from labkit.layers.blocks import Conv2dBnAct, DenseBnAct
from labkit.layers.convolution import Conv2d
from labkit.layers.normalization import BatchNorm2d
from labkit.quant import weighted
from labkit.quant.observer import QuantDtype, as_pair, create_quant_config, refuse_learned_scales
from labkit.quant.outputs import ActQuant, QuantisedOutput, output_observer
from labkit.quant.weighted import NEVER, QuantisedWeights
from labkit.runtime import checks
from labkit.runtime.settings import is_served
from labkit.runtime.torch_internals import has_hooks, own_parameters

Network = TypeVar("Network", bound=Cell)

_OPERATORS = (ops.Add, ops.Sub, ops.Mul, ops.RealDiv, ops.ReduceMean)
_UNFUSED_ACTIVATIONS = (LeakyReLU, HSigmoid, HSwish)  # Integer kernels are given integers.
_STATISTICS = ("gamma", "beta", "moving_mean", "moving_variance")


class OptimizeOption(enum.Enum):
    """How ranges are found. `QAT` observes them; `LEARNED_SCALE` is not implemented."""

    QAT = "DEFAULT"
    LEARNED_SCALE = "LEARNED_SCALE"


class QuantizationAwareTraining:
    """Settings for `quantize`. Pairs are for (weights, activations); one value serves both.

    Args:
        bn_fold: Quantise each convolution with its BatchNorm folded in, as it is deployed.
        freeze_bn: After so many steps, folded BatchNorms keep their moving statistics.
        quant_delay: For so many steps, ranges are observed and nothing is rounded.
        quant_dtype, per_channel, symmetric, narrow_range: See `FakeQuantWithMinMaxObserver`.
        one_conv_fold: Fold with `Conv2dBnFoldQuantOneConv`, not `Conv2dBnFoldQuant`.
        plain_layers: Also quantise the weights of each `Conv2d` and `Dense` outside a block. That
            is the default, except for a served MindSpore program.

    >>> from labkit import nn
    >>> net = nn.SequentialCell(nn.DenseBnAct(4, 2, activation="relu"))
    >>> net = QuantizationAwareTraining(per_channel=(True, False)).quantize(net)
    >>> type(net[0].dense).__name__, type(net[0].activation).__name__
    ('DenseQuant', 'ActQuant')
    """

    def __init__(
        self,
        bn_fold: bool = True,
        freeze_bn: int = NEVER,
        quant_delay: Any = (0, 0),
        quant_dtype: Any = (QuantDtype.INT8, QuantDtype.INT8),
        per_channel: Any = (False, False),
        symmetric: Any = (False, False),
        narrow_range: Any = (False, False),
        optimize_option: Any = OptimizeOption.QAT,
        one_conv_fold: bool = True,
        *,
        plain_layers: bool | None = None,
    ) -> None:
        owner = type(self).__name__
        for option in as_pair(owner, "optimize_option", optimize_option):
            checks.instance(owner, "optimize_option", option, OptimizeOption)
            refuse_learned_scales(owner, option.value)
        self.bn_fold = checks.boolean(owner, "bn_fold", bn_fold)
        self.freeze_bn = checks.integer(owner, "freeze_bn", freeze_bn, 0)
        self.one_conv_fold = checks.boolean(owner, "one_conv_fold", one_conv_fold)
        self._has_chosen_layers = plain_layers is not None
        plain_layers = not is_served() if plain_layers is None else plain_layers
        self.plain_layers = checks.boolean(owner, "plain_layers", plain_layers)
        try:
            self.quant_config = create_quant_config(
                quant_delay=quant_delay,
                quant_dtype=quant_dtype,
                per_channel=per_channel,
                symmetric=symmetric,
                narrow_range=narrow_range,
            )
        except (TypeError, ValueError) as error:
            raise type(error)(f"{owner}:{str(error).partition(':')[2]}") from None

    def quantize(self, network: Network) -> Network:
        """Convert a network in place, and return it. Its weights stay the same Parameters.

        Each `Conv2dBnAct` and `DenseBnAct` gets quantised weights and outputs; each `Add`, `Sub`,
        `Mul`, `RealDiv` and `ReduceMean` that a cell holds gets a quantised output.
        """
        expected = "a Cell; a torch module cannot be quantised"
        if isinstance(checks.instance("quantize", "network", network, Cell, expected), TorchCell):
            raise TypeError(checks.complaint("quantize", "network", expected, network._module))
        self._check(network)
        if not is_served():
            self._require_weights(network)
        made: dict[Any, Any] = {}  # By what they replace: a shared layer stays shared.
        self._convert(network, made, set())
        for path, cell in network.cells_and_names(name_prefix=network._path):
            cell._path = path
        for new in made.values():
            new.update_parameters_name(f"{new._path}.")
        self._warn_of_what_is_left(network)
        return network

    def _check(self, network: Cell) -> None:
        """Before anything is changed."""
        for _, cell in network.cells_and_names():
            if self.plain_layers and _is_plain(cell):
                _refuse_hooks(cell)
            if not isinstance(cell, Conv2dBnAct | DenseBnAct):
                continue
            layer = cell.conv if isinstance(cell, Conv2dBnAct) else cell.dense
            if isinstance(layer, QuantisedWeights):
                raise ValueError(
                    f"quantize: {cell._label} is quantised already. For other settings, build the "
                    "network again."
                )
            if not _is_plain(layer):
                raise TypeError(f"quantize: {layer._label} is no plain NCHW Conv2d or Dense.")
            _refuse_hooks(layer)
            if self.bn_fold and isinstance(cell, Conv2dBnAct) and cell.has_bn:
                norm = cell.batchnorm
                if not isinstance(norm, BatchNorm2d) or norm.use_batch_statistics:
                    raise TypeError(
                        f"quantize: {norm._label} cannot be folded, as it is no BatchNorm2d that "
                        "evaluates with its moving statistics. Use bn_fold=False."
                    )
                _refuse_hooks(norm)

    def _require_weights(self, network: Cell) -> None:
        if _is_plain(network):
            raise ValueError(
                f"quantize replaces a network's parts, and this {type(network).__name__} has "
                "none. Wrap it in a SequentialCell."
            )
        if not any(
            isinstance(cell, Conv2dBnAct | DenseBnAct | QuantisedWeights)
            or (self.plain_layers and _is_plain(cell))
            for _, cell in network.cells_and_names()
        ):
            raise ValueError(
                "quantize has found no weights to quantise. Build with Conv2dBnAct and DenseBnAct "
                "or, unless plain_layers is False, with labkit's NCHW Conv2d and Dense."
            )

    def _convert(self, cell: Cell, made: dict[Any, Any], seen: set[Cell]) -> None:
        if cell in seen or isinstance(cell, TorchCell | QuantisedWeights | QuantisedOutput):
            return
        seen.add(cell)

        def replace(name: str, make: Any, norm: Any = None) -> None:
            old = vars(cell)[name]
            key = (old, norm) if isinstance(old, Conv2d | Dense) else len(made)
            if key not in made:
                made[key] = make(old).set_train(cell.training)
            cell.insert_child_to_cell(name, made[key])

        if isinstance(cell, Conv2dBnAct | DenseBnAct):
            self._convert_block(cell, replace)
            return
        for name, part in list(vars(cell).items()):
            if type(part) in _OPERATORS and not name.startswith("_") and _is_a_users(cell):
                replace(name, self._with_observer)
            elif self.plain_layers and _is_plain(part):
                replace(name, self._dense if type(part) is Dense else self._convolution)
            elif name in cell._cells:
                self._convert(part, made, seen)

    def _convert_block(self, block: Conv2dBnAct | DenseBnAct, replace: Any) -> None:
        if isinstance(block, DenseBnAct):
            replace("dense", self._dense)
        elif block.has_bn:
            replace("conv", lambda conv: self._convolution(conv, block.batchnorm), block.batchnorm)
            block.has_bn, block.batchnorm = False, None
        else:
            replace("conv", self._convolution)
        if block.has_act:
            replace("activation", self._activation)
        elif block.after_fake:
            block.has_act = True
            replace("activation", lambda _: self._with_observer(Identity()))

    def _dense(self, old: Dense) -> Cell:
        sizes = old.in_channels, old.out_channels
        new = weighted.DenseQuant(*sizes, 0, 0, old.has_bias, old.activation, self.quant_config)
        return _in_place_of(old, new)

    def _convolution(self, old: Conv2d, norm: Any = None) -> Cell:
        window = old.kernel_size, old.stride, old.pad_mode, old.padding, old.dilation, old.group
        shape = old.in_channels, old.out_channels, *window
        shared: dict[str, Any] = {
            "has_bias": old.has_bias,
            "weight_init": 0,
            "quant_config": self.quant_config,
        }
        new: Any
        if norm is None:
            new = weighted.Conv2dQuant(*shape, **shared)
        elif not self.bn_fold:
            new = weighted.Conv2dBnWithoutFoldQuant(*shape, **shared)
            new.insert_child_to_cell("batchnorm", norm)
        else:
            kind = (
                weighted.Conv2dBnFoldQuantOneConv
                if self.one_conv_fold
                else weighted.Conv2dBnFoldQuant
            )
            freeze_bn = 0 if norm.use_batch_statistics is False else self.freeze_bn
            new = kind(*shape, norm.eps, vars(norm)["momentum"], **shared, freeze_bn=freeze_bn)
            _given_weights_of(norm, new, _STATISTICS)
        return _in_place_of(old, new)

    def _activation(self, old: Any) -> Cell:
        is_unfused = isinstance(old, _UNFUSED_ACTIVATIONS)
        return ActQuant(old, ema=True, fake_before=is_unfused, quant_config=self.quant_config)

    def _with_observer(self, old: Any) -> Cell:
        return QuantisedOutput(old, output_observer("quantize", self.quant_config))

    def _warn_of_what_is_left(self, network: Cell) -> None:
        cells = dict(network.cells_and_names())
        if self._has_chosen_layers and not self.plain_layers:
            cells = {path: cell for path, cell in cells.items() if not _is_plain(cell)}
        if left := [path or cell._label for path, cell in cells.items() if _is_plain(cell)]:
            advice = (
                "Wrap it in a SequentialCell" if _is_plain(network) else "Use plain_layers=True"
            )
            warnings.warn(
                f"quantize leaves {checks.describe(left)} floating-point. {advice}, or build with "
                "Conv2dBnAct and DenseBnAct.",
                stacklevel=3,
            )
        elif not any(isinstance(cell, QuantisedWeights) for cell in cells.values()):
            warnings.warn("quantize has found no weights to quantise.", stacklevel=3)
        elif left := [path or cell._label for path, cell in cells.items() if _has_matrices(cell)]:
            warnings.warn(
                f"quantize leaves {checks.describe(left)} floating-point: it knows only NCHW "
                "Conv2d and Dense layers.",
                stacklevel=3,
            )


def convert_quant_network(
    network: Network,
    bn_fold: bool = True,
    freeze_bn: int = NEVER,
    quant_delay: Any = (0, 0),
    num_bits: Any = (8, 8),
    per_channel: Any = (False, False),
    symmetric: Any = (False, False),
    narrow_range: Any = (False, False),
    *,
    weight_bits: int | None = None,
    act_bits: int | None = None,
) -> Network:
    """`QuantizationAwareTraining(...).quantize(network)`, with widths given as numbers of bits.

    `weight_bits` and `act_bits` each replace their half of `num_bits`.
    """
    owner = "convert_quant_network"
    pair = as_pair(owner, "num_bits", num_bits)
    kinds = []
    for name, own, shared in (
        ("weight_bits", weight_bits, pair[0]),
        ("act_bits", act_bits, pair[1]),
    ):
        name, bits = ("num_bits", shared) if own is None else (name, own)
        kinds.append(QuantDtype[f"INT{checks.integer(owner, name, bits, 2, 8)}"])
    settings = quant_delay, kinds, per_channel, symmetric, narrow_range
    return QuantizationAwareTraining(bn_fold, freeze_bn, *settings).quantize(network)


def _is_plain(cell: Any) -> bool:
    return type(cell) is Dense or (type(cell) is Conv2d and cell.data_format == "NCHW")


def _has_matrices(cell: Cell) -> bool:
    weights = cell.get_parameters(expand=False)
    return not isinstance(cell, QuantisedWeights) and any(each.ndim > 1 for each in weights)


def _is_a_users(cell: Cell) -> bool:
    """Built-in layers and losses hold operators only for their subclasses to use."""
    return not type(cell).construct.__module__.startswith("labkit.layers.")


def _refuse_hooks(layer: Cell) -> None:
    if has_hooks(layer):
        raise ValueError(
            f"quantize: {layer._label} is to be replaced, which would lose its hooks. Register "
            "them after quantising."
        )


def _in_place_of(old: Cell, new: Cell) -> Cell:
    vars(new).update(_precision=old._precision, _has_own_precision=old._has_own_precision)
    return _given_weights_of(old, new, ("weight", "bias"))


def _given_weights_of(old: Cell, new: Cell, names: tuple[str, ...]) -> Cell:
    for name in names:
        if (parameter := getattr(old, name)) is not None:
            # Its home is where torch can see it.
            parameter._move_out_of(own_parameters(old), name)
            new.insert_param_to_cell(name, parameter)
    return new
