"""ResNet weights as Hugging Face's `transformers` stores them."""

import os
from typing import Any

from labkit import Tensor
from labkit.models.pretrained import Source, read_config, read_weights

# What makes a ResNet-50. `transformers` assumes these values where a config leaves them out.
RESNET_50: dict[str, Any] = {
    "depths": [3, 4, 6, 3],
    "layer_type": "bottleneck",
    "hidden_act": "relu",
    "downsample_in_first_stage": False,
    "downsample_in_bottleneck": False,
}
_RENAMINGS = (
    (r"^resnet\.", ""),
    (r"^embedder\.embedder\.", "backbone.stem."),
    (r"^encoder\.stages\.(\d+)\.layers\.", r"backbone.stages.\1."),
    (r"^classifier\.1\.", "head.dense."),
    (r"\.layer\.", ".branch."),
    (r"\.convolution\.", ".conv."),
    (r"\.normalization\.weight$", ".batchnorm.gamma"),
    (r"\.normalization\.bias$", ".batchnorm.beta"),
    (r"\.normalization\.running_mean$", ".batchnorm.moving_mean"),
    (r"\.normalization\.running_var$", ".batchnorm.moving_variance"),
)


def read_resnet50(source: Source) -> dict[str, Tensor]:
    """Return the weights under `ResNet`'s names, once the config shows that they are a ResNet-50's.

    The numbers of channels are left to `fill`, which compares the shapes.
    """
    config = RESNET_50 | read_config(source)
    for key, expected in ({"model_type": "resnet"} | RESNET_50).items():
        if config.get(key) != expected:
            raise ValueError(
                f"{os.fspath(source)} is not a ResNet-50: its config has "
                f"{key}={config.get(key)!r}, not {expected!r}."
            )
    return read_weights(source, _RENAMINGS)
