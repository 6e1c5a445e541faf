"""Reading a BERT as Hugging Face publishes it: its config.json, and its names for the weights."""

import dataclasses
import os
import warnings
from typing import Any

from labkit import Tensor, nn
from labkit.models import pretrained
from labkit.models.bert_config import DROPOUTS, BertConfig
from labkit.models.pretrained import Source
from labkit.runtime import checks

DEFAULT = "google-bert/bert-base-uncased"

_FIELDS = {
    "vocab_size": "vocab_size",
    "hidden_size": "hidden_size",
    "num_hidden_layers": "num_layers",
    "num_attention_heads": "num_heads",
    "intermediate_size": "intermediate_size",
    "max_position_embeddings": "max_length",
    "type_vocab_size": "num_segments",
    "hidden_dropout_prob": "dropout",
    "attention_probs_dropout_prob": "attention_dropout",
    "classifier_dropout": "head_dropout",
    "layer_norm_eps": "epsilon",
    "initializer_range": "init_std",
    "pad_token_id": "pad_id",
}
# Settings that change what is computed, with the one value that is implemented.
_FIXED: dict[str, Any] = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
    "pruned_heads": {},
    "auto_map": {},
    "quantization_config": {},
}
# From the published names to ours, in this order.
_RENAMINGS = (
    (r"^bert\.", ""),
    (r"LayerNorm\.(weight|gamma)$", "layernorm.gamma"),
    (r"LayerNorm\.(bias|beta)$", "layernorm.beta"),
    (r"word_embeddings\.weight$", "tokens.embedding_table"),
    (r"position_embeddings\.weight$", "positions.embedding_table"),
    (r"token_type_embeddings\.weight$", "segments.embedding_table"),
    (r"^encoder\.layer\.", "layers."),
    (r"\.attention\.self\.", ".attention."),
    (r"\.attention\.output\.", ".after_attention."),
    (r"\.intermediate\.dense\.", ".widen."),
    (r"\.output\.", ".after_widening."),
    (r"^pooler\.dense\.", "pooler."),
    (r"^cls\.predictions\.(transform\.)?", "word_head."),
    (r"^cls\.seq_relationship\.", "sentence_head."),
    (r"^classifier\.", "head."),
)
# A model that was saved for another task may lack these.
_OPTIONAL_PARTS = ("pooler", "word_head", "sentence_head")


def refuse_others(source: Source, settings: dict[str, Any], implemented: dict[str, Any]) -> None:
    for name, value in implemented.items():
        if settings.get(name) not in (None, value):
            raise NotImplementedError(
                f"{os.fspath(source)} has {name}={checks.describe(settings[name])}, but labkit's "
                f"BERT implements only {value!r}."
            )


def choose(
    owner: str, config: BertConfig | None, wanted: bool | Source
) -> tuple[BertConfig, Source | None]:
    """Return the config to build, and where its weights are, if anywhere."""
    if config is not None:
        checks.instance(owner, "config", config, BertConfig, "a BertConfig (see also 'pretrained')")
    source = pretrained.source_of(owner, wanted, DEFAULT)
    if source is None:
        return config or BertConfig(), None
    settings = pretrained.read_config(source)
    refuse_others(source, settings, _FIXED)
    given = {ours: settings[key] for key, ours in _FIELDS.items() if settings.get(key) is not None}
    published = BertConfig(**given)
    for name, value in dataclasses.asdict(config or published).items():
        if name not in DROPOUTS and value != getattr(published, name):
            raise ValueError(
                f"{owner}: 'config' has {name}={value}, but {os.fspath(source)} has "
                f"{getattr(published, name)}. Leave 'config' out, to use the published one."
            )
    return config or published, source


def count_classes(owner: str, given: int | None, source: Source | None, architecture: str) -> int:
    """Return the number that was given, or else that of the published head."""
    if given is not None:
        return checks.integer(owner, "num_classes", given, 1)
    if source is None:
        return 2
    settings = pretrained.read_config(source)
    if architecture not in (settings.get("architectures") or ()):
        raise ValueError(f"{owner}: {os.fspath(source)} has no such head, so give 'num_classes'.")
    return len(settings.get("id2label") or ()) or 2  # Two unnamed classes are not written down.


def load(network: nn.Cell, source: Source, architecture: str = "") -> list[str] | None:
    """Fill a network. Return its classes' names, if the source is an `architecture` that fits."""
    settings = pretrained.read_config(source)
    found = pretrained.read_weights(source, _RENAMINGS)
    own = {path.removeprefix("bert."): value for path, value in network.parameters_and_names()}
    for name in found:
        if name.startswith("layers.") and name not in own:
            raise ValueError(f"{os.fspath(source)} has weights that its config does not: {name}.")
    # A head that the config promises but the file lacks is an error of `fill`.
    has_head = architecture in (settings.get("architectures") or ()) and (
        "head.weight" not in found or found["head.weight"].shape == own["head.weight"].shape
    )
    absent = (_parts(own) - _parts(found)).intersection(_OPTIONAL_PARTS)
    stay_new = absent | {"crf"} | (set() if has_head else {"head"})
    weights: dict[str, Tensor] = {}
    for path, parameter in network.parameters_and_names():
        name = path.removeprefix("bert.")
        if name.partition(".")[0] in stay_new:
            weights[path] = parameter
        elif name in found:
            weights[path] = found[name].astype(parameter.dtype)
    pretrained.fill(network, weights, source)
    if absent:
        parts = " or ".join(sorted(absent))
        warnings.warn(f"{os.fspath(source)} has no {parts}; train before using.", stacklevel=3)
    if not has_head:
        return None
    names = settings.get("id2label") or {}
    return [names.get(str(each), str(each)) for each in range(own["head.weight"].shape[0])]


def _parts(weights: dict[str, Any]) -> set[str]:
    return {name.partition(".")[0] for name in weights}
