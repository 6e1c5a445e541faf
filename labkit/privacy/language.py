"""The audit of a language model. Its base model takes the place of references."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from labkit.analysis.bars import progress_bar
from labkit.privacy.data.digests import digests_of
from labkit.privacy.data.groups import Groups
from labkit.privacy.data.roster import Roster
from labkit.privacy.references.copies import Restart, is_pretrained
from labkit.privacy.references.recipes import UnknownRecipeError
from labkit.privacy.references.request import Request
from labkit.privacy.report.findings import Findings, Subject
from labkit.privacy.scoring import token_attacks
from labkit.privacy.scoring.outputs import tensor_in
from labkit.privacy.scoring.tasks import Tokens
from labkit.privacy.subjects import check_model, left_as_it_is, network_of, predictor_of_arrays
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.data.arguments import LABEL_KEYS
from labkit.train.data.records import is_of_hugging_face
from labkit.train.model import Model
from labkit.train.wrapper import core_of

TASK = "language"
_OWNER = "audit"
_TOKENS_AT_ONCE = 1024  # Each has an output for every word of the vocabulary.


def is_meant(members: Any, tokenizer: Any, base: Any) -> bool:
    if is_of_hugging_face(members, ["Dataset"]):  # Of token ids, without classes.
        row = members[0] if len(members) else {}
        if "input_ids" in row and row.keys().isdisjoint(LABEL_KEYS):
            return True
    is_list = isinstance(members, Sequence | pd.Series) and not isinstance(members, str)
    are_texts = is_list and isinstance(next(iter(members), None), str)
    return bool(are_texts) or tokenizer is not None or base is not None


class Texts(Roster):
    """Each row has its token `ids`, and the `text` that they stand for where that is known."""

    def __init__(self, members: Any, non_members: Any, tokenizer: Any) -> None:
        if tokenizer is not None:
            checks.function(_OWNER, "tokenizer", tokenizer)
        sets = {"members": members, "non_members": non_members}
        for name, rows in sets.items():
            if isinstance(rows, str | Mapping | pd.DataFrame) or not hasattr(rows, "__getitem__"):
                expected = "a list of texts, or of sequences of token ids"
                raise TypeError(checks.complaint(_OWNER, name, expected, rows))
            if not len(rows):
                raise ValueError(f"{_OWNER}: '{name}' is empty.")
        super().__init__(_OWNER, {name: np.arange(len(rows)) for name, rows in sets.items()})
        given = [*members, *non_members]
        self.ids = [self._ids_of(row, at, tokenizer) for at, row in enumerate(given)]
        self.lengths = np.array([len(each) for each in self.ids])
        if (short := np.flatnonzero(self.lengths < 2)).size:
            raise ValueError(
                f"{_OWNER}: a text needs two tokens, so that one can be predicted, but there are "
                f"fewer in {self.describe(short)}."
            )
        self.digests = np.concatenate([digests_of((each[None],)) for each in self.ids])
        decode = getattr(tokenizer, "decode", lambda ids: " ".join(map(str, ids)))
        pairs = zip(given, self.ids, strict=True)
        self.texts = [row if isinstance(row, str) else decode(ids.tolist()) for row, ids in pairs]

    def _ids_of(self, row: Any, position: int, tokenizer: Any) -> Array:
        if isinstance(row, str):
            if tokenizer is None:
                raise ValueError(f"{_OWNER}: texts need a 'tokenizer', to turn them into ids.")
            row = tokenizer(row)
        if isinstance(row, Mapping) and "input_ids" not in row:
            raise ValueError(
                f"{_OWNER}: a row has {checks.describe(list(row))}, and no 'input_ids'. Pass the "
                "column of texts, or tokenize the dataset."
            )
        ids = _as_array(row["input_ids"] if isinstance(row, Mapping) else row)
        if isinstance(row, Mapping) and "attention_mask" in row:
            ids = ids[_as_array(row["attention_mask"]) != 0]
        if ids.ndim != 1 or (ids.size and (ids.dtype.kind not in "iu" or ids.min() < 0)):
            raise ValueError(
                f"{_OWNER}: a row must be a text or a sequence of token ids, but "
                f"{self.describe(np.array([position]))} is {checks.describe(row)}."
            )
        return ids.astype(np.int64)


def findings(model: Any, base: Any, texts: Texts, request: Request, progress: bool) -> Findings:
    _check_trains_nothing(request, base)
    subject, base = Subject.of(model), core_of(base)
    subject.for_a_full_audit = "pass 'base', the model as it was before it was fine-tuned"
    if request.is_quick:
        subject.for_a_full_audit = f"leave out references=0, and {subject.for_a_full_audit}"
    elif base is None:
        base = _base_of(model)
    elif base is model or (network_of(base) or base) is network_of(model):
        raise ValueError(f"{_OWNER}: 'base' is the model itself. Load the pretrained one anew.")
    else:
        check_model(_OWNER, "base", base)
    models = {"the model": model} | ({} if base is None else {"'base'": base})
    bar = progress_bar("Scoring texts", len(models) * int(texts.lengths.sum()), progress)
    with bar, left_as_it_is(base):
        own, *theirs = (
            _read(each, who, texts, request.batch_size, bar.update) for who, each in models.items()
        )
    if theirs and all(map(np.array_equal, own, theirs[0])):
        raise ValueError(f"{_OWNER}: 'base' gives the same outputs as the model. Load it anew.")
    distinct, _ = texts.distinct
    loss = np.array([-each.mean() for each in own])
    sizes = np.array([len(zlib.compress(each.encode(errors="replace"))) for each in texts.texts])
    ids, *readings = ([each[at] for at in distinct] for each in (texts.ids, own, *theirs))
    return Findings(
        subject=subject,
        roster=texts,
        groups=Groups.by_range(texts.lengths, "length"),
        task=Tokens(),
        columns={"tokens": texts.lengths, "loss": loss},
        quality=loss,
        scores=token_attacks.scores_of(ids, sizes[distinct], *readings),
        headline="by_token" if theirs else "loss",
        inputs=lambda positions: [texts.texts[at] for at in positions],
    )


def _check_trains_nothing(request: Request, base: Any) -> None:
    asks = request.references is not None and not request.is_quick
    if name := next(request.about_training(), "references" if asks else None):
        raise ValueError(
            f"{_OWNER}: a language model is compared with its 'base', so '{name}' has no use. To "
            "train references, pass the batches of ids and labels that the Model trained on."
        )
    if request.is_quick and base is not None:
        raise ValueError(f"{_OWNER}: references=0 is a quick look, so 'base' has no use.")


def _base_of(model: Any) -> Any:
    """A network that began with random weights has no base to compare with."""
    if hasattr(type(network := network_of(model)), "disable_adapter"):
        return _WithoutAdapters(network)
    try:
        first = Restart(model)()[0] if isinstance(model, Model) else None
    except UnknownRecipeError:
        return None
    return first if first is not None and is_pretrained(first, frozen_too=True) else None


class _WithoutAdapters(torch.nn.Module):
    """A PEFT model holds its own base."""

    def __init__(self, adapted: Any) -> None:
        super().__init__()
        self.adapted, self.config = adapted, adapted.config

    def forward(self, ids: torch.Tensor) -> Any:
        with self.adapted.disable_adapter():
            return self.adapted(ids)


def _read(
    model: Any, who: str, texts: Texts, batch_size: int | None, on_tokens: Callable[[int], Any]
) -> list[Array]:
    """Return for each text the log-probability of every token but its first."""
    config = getattr(network_of(model), "config", None)
    width = min(
        getattr(config, "max_position_embeddings", None) or _TOKENS_AT_ONCE, _TOKENS_AT_ONCE
    )
    # A longer text is cut into windows, each of which begins with the last token before it.
    windows = [
        (row, first, ids[first : first + width])
        for row, ids in enumerate(texts.ids)
        for first in range(0, len(ids) - 1, width - 1)
    ]
    windows.sort(key=lambda each: -len(each[2]))
    found = [np.empty(len(ids) - 1) for ids in texts.ids]
    predict = predictor_of_arrays(model)
    _check_is_causal(predict, who, windows[0][2])
    for batch in _batches(windows, batch_size):
        ids = np.zeros((len(batch), len(batch[0][2])), np.int64)
        for padded, (_, _, own) in zip(ids, batch, strict=True):
            padded[: len(own)] = own  # No token can see the padding that follows it.
        values = _log_probabilities(_logits(predict, who, ids), ids)
        for each, (row, first, own) in zip(values, batch, strict=True):
            found[row][first : first + len(own) - 1] = each[: len(own) - 1]
            on_tokens(len(own) - (first > 0))
    if (broken := np.flatnonzero([not np.isfinite(each).all() for each in found])).size:
        raise ValueError(f"{_OWNER}: {who} gave non-finite outputs for {texts.describe(broken)}.")
    return found


def _batches(windows: Sequence[Any], size: int | None) -> Iterator[Sequence[Any]]:
    at = 0
    while at < len(windows):
        count = size or _TOKENS_AT_ONCE // len(windows[at][2])
        yield windows[at : at + count]
        at += count


def _logits(predict: Callable[..., Any], who: str, ids: Array) -> torch.Tensor:
    logits = tensor_in(output := predict(ids))
    if logits is None or logits.dim() != 3 or logits.shape[:2] != ids.shape:
        raise ValueError(
            f"{_OWNER}: for ids of shape {ids.shape}, {who} must give the logits of each next "
            f"token, as (texts, tokens, vocabulary), but gave {checks.describe(output)}. To audit "
            "a classifier of texts, pass its ids and labels."
        )
    if ids.max() >= logits.shape[2]:
        raise ValueError(
            f"{_OWNER}: {who} knows {logits.shape[2]:,} tokens, but one has the id {ids.max():,}."
        )
    return logits.float()


def _log_probabilities(logits: torch.Tensor, ids: Array) -> Array:
    following = torch.from_numpy(ids[:, 1:, None]).to(logits.device)
    own = logits[:, :-1].gather(2, following)[..., 0]
    return (own - logits.logsumexp(2)[:, :-1]).cpu().numpy()


def _check_is_causal(predict: Callable[..., Any], who: str, ids: Array) -> None:
    pair = np.stack([ids[:16], ids[:16]])
    pair[1, -1] = pair[0, -1] == 0
    first, second = _logits(predict, who, pair)[:, :-1]
    if (first - second).abs().max() > 1e-3 * first.std() + 1e-4 * first.abs().max():
        raise ValueError(
            f"{_OWNER}: the outputs of {who} depend on later tokens, so it does not predict the "
            "next one. To audit a masked model, pass masked ids with their labels."
        )


def _as_array(values: Any) -> Array:
    return np.asarray(values.cpu() if isinstance(values, torch.Tensor) else values)
