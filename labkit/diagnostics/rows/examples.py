"""What a run has made of each row, in 36 bytes a row."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from labkit.diagnostics.rows.scores import Reading
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    import pandas as pd

_CORRECTED_SHARE = 0.1
_FIELDS: dict[str, dict[str, type]] = {
    "classes": {
        **dict.fromkeys(("label", "predicted", "forgotten", "rival"), np.int32),
        **dict.fromkeys(("margin", "rival_lead"), np.float32),
    },
    "quantity": dict.fromkeys(("label", "predicted"), np.float32),
    "other": {},
}


class ExampleTable:
    """Arrays that are indexed by a row's place in its source."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.classes = reading, 0
        fields: dict[str, type] = {"seen": np.int32, "loss": np.float32, "loss_sum": np.float32}
        fields |= _FIELDS[reading.kind]
        self._columns: dict[str, Array] = {name: np.zeros(0, each) for name, each in fields.items()}

    def figures(
        self, outputs: torch.Tensor, labels: torch.Tensor, losses: torch.Tensor | None
    ) -> dict[str, torch.Tensor]:
        """Compute on the device what `add` takes. By default losses are the usual."""
        return self._figures(outputs, labels) | ({} if losses is None else {"loss": losses})

    def add(self, ids: Array, figures: dict[str, torch.Tensor]) -> None:
        """Take in rows in the order in which they were seen."""
        values = {name: each.numpy(force=True) for name, each in figures.items()}
        is_counted = np.isfinite(values["loss"])  # A step that overflowed has changed nothing.
        if self.classes:
            is_counted &= (values["label"] >= 0) & (values["label"] < self.classes)
        at_hand = np.flatnonzero(is_counted)
        self._make_room(int(ids.max()) + 1)
        while len(at_hand):  # A row that comes twice must be taken in twice.
            rows, first = np.unique(ids[at_hand], return_index=True)
            self._update(rows, {name: each[at_hand[first]] for name, each in values.items()})
            at_hand = np.delete(at_hand, first)

    def has_other_labels(self, ids: Array, figures: dict[str, torch.Tensor]) -> bool:
        """Tell whether more rows have other labels than before than a user would have corrected."""
        if "label" not in self._columns:
            return False
        self._make_room(int(ids.max()) + 1)
        known = self._columns["label"][ids]
        given = figures["label"].numpy(force=True).astype(known.dtype)
        was_seen = self._columns["seen"][ids] > 0
        return bool(((known != given) & was_seen).sum() > _CORRECTED_SHARE * was_seen.sum())

    def frame(self, with_history: bool) -> "pd.DataFrame":
        import pandas as pd

        own = self._columns
        rows = np.flatnonzero(own["seen"])
        table: dict[str, Array] = {
            name: own[name][rows] for name in ("label", "predicted", "loss") if name in own
        }
        if self.reading.kind == "quantity":
            table["residual"] = table["label"] - table["predicted"]
        if self.reading.kind == "classes" and with_history:
            margin = own["margin"][rows]
            margin /= own["seen"][rows]
            table["suspicion"] = torch.from_numpy(margin).neg_().sigmoid_().numpy()
            table["likelier"], table["forgotten"] = own["rival"][rows], own["forgotten"][rows]
        if with_history:  # A row that was hard for long, and is easy now, was learned by heart.
            fall = own["loss_sum"][rows]
            fall /= own["seen"][rows]
            table["risk"] = np.subtract(fall, table["loss"], fall).clip(0, None, fall)
        is_whole = len(rows) and rows[-1] == len(rows) - 1
        index = pd.RangeIndex(len(rows), name="row") if is_whole else pd.Index(rows, name="row")
        return pd.DataFrame(table, index, copy=False)

    def _figures(self, outputs: torch.Tensor, given: torch.Tensor) -> dict[str, torch.Tensor]:
        labels = self.reading.labels(given)
        if self.reading.kind == "quantity":
            losses = self.reading.usual_losses(outputs, given)
            return {"label": labels, "predicted": outputs.reshape(-1).float(), "loss": losses}
        if self.reading.kind == "other":
            return {}
        scores = self.reading.log_probabilities(outputs)
        self.classes = scores.shape[1]
        places = labels.clamp(0, self.classes - 1)[:, None]
        own = scores.gather(1, places)[:, 0]
        others = scores.scatter(1, places, -torch.inf)
        best_other, rival = others.max(1)
        # In log-odds against all other classes. A plain difference of logits cannot tell a row
        # that clearly belongs to one other class from a hard row that several classes share.
        odds = own - others.logsumexp(1)
        rival_odds = best_other - scores.scatter(1, rival[:, None], -torch.inf).logsumexp(1)
        return {
            "label": labels,
            "predicted": scores.argmax(1),
            "loss": -own,
            "margin": (odds - rival_odds) / 2,
            "rival": rival,
            "rival_lead": best_other.exp(),
        }

    def _update(self, rows: Array, now: dict[str, Array]) -> None:
        own = self._columns
        if self.classes:
            corrected = rows[own["label"][rows] != now["label"]]
            for name in ("seen", "loss_sum", "forgotten", "margin", "rival_lead"):
                own[name][corrected] = 0
            was_right = (own["seen"][rows] > 0) & (own["predicted"][rows] == own["label"][rows])
            own["forgotten"][rows] += was_right & (now["predicted"] != now["label"])
            own["margin"][rows] += now["margin"]
            # Boyer and Moore's vote, by probability: a sum for each class would not fit.
            is_same, vote = own["rival"][rows] == now["rival"], now["rival_lead"]
            lead = own["rival_lead"][rows] + np.where(is_same, vote, -vote)
            own["rival"][rows] = np.where(lead <= 0, now["rival"], own["rival"][rows])
            own["rival_lead"][rows] = np.abs(lead)
        for name in own.keys() & {"label", "predicted", "loss"}:
            own[name][rows] = now[name]
        own["loss_sum"][rows] += now["loss"]
        own["seen"][rows] += 1

    def _make_room(self, size: int) -> None:
        if size > (held := len(self._columns["seen"])):
            more = max(size - held, held // 8)
            for name, each in self._columns.items():
                self._columns[name] = np.pad(each, (0, more))
