"""Quantisation-aware training. The quantised layers are in `labkit.nn`."""

from labkit.quant.calibration import calibrate
from labkit.quant.checkpoints import load_nonquant_param_into_quant_net
from labkit.quant.conversion import OptimizeOption, QuantizationAwareTraining, convert_quant_network
from labkit.quant.observer import QuantConfig, QuantDtype, create_quant_config

__all__ = [
    "OptimizeOption",
    "QuantConfig",
    "QuantDtype",
    "QuantizationAwareTraining",
    "calibrate",
    "convert_quant_network",
    "create_quant_config",
    "load_nonquant_param_into_quant_net",
]
