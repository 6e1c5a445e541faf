import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from labkit import Model
from labkit.analysis import GradientRecorder
from labkit.analysis.outline import Outline, short_labels
from tests.integrations.transformers_parts import language_model, padded, sequences, with_lora

PARTS = st.sampled_from(["0", "1", "attention", "a_very_long_name_of_a_module_a", "x (1)", "x"])


@given(
    st.sets(st.lists(PARTS, min_size=1, max_size=5).map(".".join), max_size=30), st.integers(8, 30)
)
def test_no_two_labels_are_alike_and_all_are_short(paths, longest):
    labels = short_labels(sorted(paths), longest)
    assert len(set(labels)) == len(paths)
    assert all(len(each) <= longest + 5 for each in labels)


def test_a_label_keeps_what_tells_it_from_the_others():
    paths = [
        f"model.encoder.layer.{n}.attention.{each}.lora_A.default" for n in "01" for each in "qv"
    ]
    assert short_labels(paths, 12) == [f"…{n}…{each}…default" for n in "01" for each in "qv"]


def recorded(network, **options):
    model = Model(network, optimizer=torch.optim.SGD(network.parameters(), 0.1))
    batches = DataLoader(sequences(16), 8, collate_fn=padded)
    model.train(1, batches, recorder := GradientRecorder(**options))
    return recorder, Outline(recorder._store, recorder.verdict)


def test_a_transformer_is_listed_by_block_with_the_norm_of_each():
    recorder, outline = recorded(network := language_model(n_layer=6))
    rows = outline.rows(None)
    blocks = [f"transformer.h.{n}" for n in range(6)]
    others = [
        "transformer.wte",
        "transformer.wpe",
        "transformer.drop",
        "transformer.ln_f",
        "lm_head",
    ]
    assert [outline.names[at] for at in rows] == [*others[:3], *blocks, *others[3:]]
    norms = [
        torch.cat([w.grad.flatten() for w in each.parameters()]).norm().item()
        for each in network.transformer.h
    ]
    np.testing.assert_allclose(outline.table()[-1, rows[3:9], 0], norms, rtol=1e-4)
    weights = outline.table()[-1, rows[3:9], 1]
    np.testing.assert_allclose(
        outline.table()[-1, rows[3:9], 2], 0.1 * np.array(norms) / weights, rtol=1e-3
    )
    labels = recorder.figure("transformer.h.2.mlp.c_fc").axes[0].get_yticklabels()
    assert {"transformer.h.2 ▾", "· mlp.c_fc", "transformer.h.3 ▸"} <= {
        e.get_text() for e in labels
    }


@pytest.mark.parametrize("layers", [None, "*"])
def test_frozen_layers_are_left_out_unless_they_are_chosen(layers):
    recorder, outline = recorded(with_lora(language_model(n_layer=6)), layers=layers)
    shown = [outline.names[at] for at in outline.shown]
    assert sum("lora_A" in each or "lora_B" in each for each in shown) >= 12
    assert any("mlp" in each or "lm_head" in each for each in shown) == bool(layers)
    frozen = recorder.frame[recorder.frame.layer.str.endswith("c_fc")]
    assert frozen.weight_norm.notna().all() if layers else frozen.weight_norm.isna().all()
    assert bool(outline.frozen_note) != bool(layers)
