"""The cells of `mint` that `mindspore.nn` has too, mostly under a name that ends in "Ext"."""

from labkit.compat.served.mint import layers, linear_layers, normalization

Linear, EmbeddingExt, PReLUExt = linear_layers.Linear, linear_layers.Embedding, linear_layers.PReLU
LayerNormExt = normalization.LayerNorm
_NAMES = "AvgPool1d AvgPool2d AvgPool3d Dropout Dropout2d L1Loss LogSoftmax MaxPool2d"
_WITHOUT_WEIGHTS = {f"{name}Ext": getattr(layers, name) for name in _NAMES.split()}
globals().update(_WITHOUT_WEIGHTS)

__all__ = ["EmbeddingExt", "LayerNormExt", "Linear", "PReLUExt", *_WITHOUT_WEIGHTS]
