import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.utils.class_weight import compute_sample_weight

import labkit as lk
from labkit import Model, nn
from labkit.analysis import ExampleRecorder, find_lr
from labkit.privacy import DifferentialPrivacy, audit
from labkit.widgets import ExampleBrowser

NAMES = ["finch", "owl", "wren"]


def birds(count=100):
    random = np.random.default_rng(0)
    kinds = random.permutation(np.repeat([2, 0, 1], [count * 7 // 10, count // 5, count // 10]))
    columns = {"wing": kinds + random.normal(0, 0.3, count), "kind": np.array(NAMES)[kinds]}
    columns |= {"eggs": random.integers(5, size=count), "sings": kinds != 1}
    return pd.DataFrame(columns, index=1000 + np.arange(count))


def arrays_of(frame):
    x = frame[["wing", "eggs", "sings"]].to_numpy(np.float32)
    return x, frame.kind.map(NAMES.index).to_numpy(np.int64)


def new_model(loss=nn.CrossEntropyLoss, outputs=3, rate=0.1, **options):
    lk.set_seed(0)
    net = nn.Dense(3, outputs)
    return Model(net, loss(), nn.SGD(net.trainable_params(), rate), **options)


def test_a_frame_trains_as_its_arrays_do_and_is_read_alike_afterwards():
    frame, (x, y) = birds(), arrays_of(birds())
    (plain := new_model(metrics=["acc"])).fit(3, (x, y), (x, y))
    (model := new_model(metrics=["acc"])).fit(3, frame, frame, label="kind")
    assert model.history.drop(columns="seconds").equals(plain.history.drop(columns="seconds"))
    assert model.class_names == NAMES
    other = frame.iloc[:, ::-1].assign(note="seen").query("kind != 'finch'")
    assert model.eval(other) == plain.eval(arrays_of(other))
    expected = plain.predict(arrays_of(other)[0]).asnumpy()
    for given in (other, other.drop(columns="kind")):
        np.testing.assert_array_equal(model.predict(given).asnumpy(), expected)
    table = model.predictions(other)
    assert table.label.tolist() == other.kind.tolist()
    assert table.predicted.tolist() == [NAMES[each] for each in expected.argmax(1)]


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.DataFrame])
def test_text_labels_beside_arrays_are_classes_too(kind):
    x, y = arrays_of(birds())
    (plain := new_model()).train(1, (x, y))
    (model := new_model()).train(1, (x, kind(birds().kind.tolist())))
    assert model.history.loss.tolist() == plain.history.loss.tolist()


def test_categories_keep_their_order_and_later_data_its_numbers():
    frame = birds().astype({"kind": pd.CategoricalDtype(NAMES[::-1])})
    (model := new_model()).train(1, frame, label="kind")
    model.train(1, birds().query("kind != 'wren'"))
    assert model.class_names == NAMES[::-1]


def test_a_table_as_a_spreadsheet_saves_it_gives_the_clean_ones_result():
    header, *rows = birds().to_csv(index=False).splitlines()
    lines = [header.upper().replace(",", ", "), *rows, ",,,", ",,,"]
    saved = pd.read_csv(io.StringIO("".join(f"{each},\n" for each in lines)))
    (clean := new_model()).fit(1, birds(), label="kind", validation_split=0.2)
    (model := new_model()).fit(1, saved, label="kind", validation_split=0.2)
    assert model.history.drop(columns="seconds").equals(clean.history.drop(columns="seconds"))
    assert model.predictions(birds()).equals(clean.predictions(birds()))


def test_too_few_outputs_are_told_with_the_classes():
    with pytest.raises(ValueError, match=r"each of the 3 classes \['finch'"):
        new_model(outputs=2).train(1, birds(), label="kind")


def test_nullable_columns_and_several_targets():
    frame = birds().drop(columns="kind").assign(a=1.5, b=2).convert_dtypes()
    x = frame.iloc[:, :3].to_numpy(np.float32)
    for label, y in ((["a", "b"], [1.5, 2]), ("a", [1.5])):
        (plain := new_model(nn.MSELoss, len(y), 0.01)).train(1, (x, np.tile(y, (100, 1))))
        data = frame if len(y) == 2 else frame.drop(columns="b")
        (model := new_model(nn.MSELoss, len(y), 0.01)).train(1, data, label=label)
        assert model.history.loss.tolist() == plain.history.loss.tolist()


def test_a_saved_or_copied_model_knows_its_columns_and_classes(tmp_path):
    (model := new_model()).fit(1, birds(), label="kind", validation_split=0.2)
    model.save(tmp_path / "birds.ckpt")
    (loaded := new_model()).load(tmp_path / "birds.ckpt")
    rows = birds().iloc[:, ::-1].query("kind == 'wren'")
    for each in (loaded, pickle.loads(pickle.dumps(model))):
        assert each.predictions(rows).equals(model.predictions(rows))


def test_a_saved_table_model_of_format_1_opens():
    (model := new_model()).load(Path(__file__).parents[2] / "data/checkpoints/table-format-1.ckpt")
    table = model.predictions(birds().iloc[:, ::-1])
    assert model.class_names == NAMES
    assert (table.predicted == table.label).mean() > 0.8


def test_a_split_keeps_each_classes_share_whatever_the_order_or_the_seed():
    frame = birds()
    (model := new_model(metrics=["loss"])).fit(2, frame, label="kind", validation_split=0.2)
    train, valid = model.splits
    assert valid.kind.value_counts().to_dict() == {"wren": 14, "finch": 4, "owl": 2}
    assert pd.concat([train, valid]).sort_index().equals(frame)
    assert model.history.val_loss.iloc[-1] == model.eval(valid)["loss"]
    (apart := new_model()).train(2, train, label="kind")
    assert apart.history.epoch.equals(model.history.epoch)
    lk.set_seed(5)
    model.fit(1, frame.sample(frac=1), validation_split=0.2)
    assert model.splits.valid.sort_index().equals(valid)


def test_held_out_rows_never_train():
    x, y = np.arange(150.0).reshape(50, 3), np.arange(50.0)
    seen = []
    spy = lk.train.LambdaCallback(
        on_train_step_end=lambda run: seen.extend(
            run.original_args().train_dataset_element[1].tolist()
        )
    )
    (model := new_model(nn.MSELoss, 1, 0.0)).fit(1, (x, y), callbacks=spy, validation_split=0.3)
    assert sorted(seen) == model.splits.train[1].tolist() != seen
    assert sorted([*seen, *model.splits.valid[1]]) == y.tolist()
    for before, now in ((0.3, 0.5), (None, 0.3)):
        (model := new_model(nn.MSELoss, 1, 0.0)).fit(1, (x, y), validation_split=before)
        with pytest.raises(ValueError, match="would validate on training rows"):
            model.fit(1, (x, y), validation_split=now)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.iloc[1:],
        lambda f: pd.concat([f, f.iloc[:9].assign(wing=np.arange(9.0))], ignore_index=True),
        lambda f: f.assign(kind=f.kind.where(f.index > 1010, "owl")),
        lambda f: f.sample(frac=1, random_state=0).reset_index(drop=True),
    ],
)
def test_rows_keep_their_side_when_the_table_is_edited(change):
    (model := new_model()).fit(1, birds(), label="kind", validation_split=0.2)
    train, valid = model.splits
    model.fit(1, change(birds()), validation_split=0.2)
    assert set(model.splits.valid.wing).isdisjoint(train.wing)
    assert set(model.splits.train.wing).isdisjoint(valid.wing)


def test_another_share_is_refused_after_an_edit_or_a_load(tmp_path):
    (model := new_model()).train(1, birds(), label="kind")
    with pytest.raises(ValueError, match="would validate on training rows"):
        model.fit(1, birds().iloc[1:], validation_split=0.2)
    (model := new_model()).fit(1, birds(), label="kind", validation_split=0.2)
    model.save(tmp_path / "birds.ckpt")
    (loaded := new_model()).load(tmp_path / "birds.ckpt")
    with pytest.raises(ValueError, match="would validate on training rows"):
        loaded.fit(1, birds(), validation_split=0.3)


def test_the_parts_outlast_an_edit_in_place_and_a_lone_row_trains():
    frame = birds().query("kind != 'owl'")
    frame.loc[frame.index[0], "kind"] = "emu"
    (model := new_model()).fit(1, frame, label="kind", validation_split=0.5)
    valid = model.splits.valid
    frame.sort_values("wing", inplace=True)
    assert model.splits.valid.equals(valid)
    assert "emu" in set(model.splits.train.kind)


@pytest.mark.parametrize(
    "columns",
    [
        np.arange(4),
        pd.date_range("2020", periods=4),
        pd.MultiIndex.from_product([[0, 1], ["a", "b"]]),
    ],
)
def test_any_names_of_columns_are_saved_and_predictions_line_up(columns, tmp_path):
    frame = birds().assign(kind=lambda f: (f.kind.map(NAMES.index) + 5).astype("category"))
    frame = frame.set_axis(columns, axis=1).iloc[::-1]
    (model := new_model()).train(9, frame, label=frame.columns[1])
    model.save(tmp_path / "birds.ckpt")
    (loaded := new_model()).load(tmp_path / "birds.ckpt")
    table = loaded.predictions(frame)
    assert table.index.equals(frame.index)
    assert table.label.tolist() == frame.iloc[:, 1].tolist()
    assert (table.predicted == table.label).mean() > 0.6


def test_a_sweep_takes_a_frame(tmp_path):
    options = {"label": "kind", "validation_split": 0.2, "class_weight": "balanced"}
    space = {"rate": [0.0, 0.1], "batch_size": [8]}
    found = lk.sweep(
        lambda rate: new_model(rate=rate), space, 3, birds(), workers=0, folder=tmp_path, **options
    )
    assert found.best == {"rate": 0.1, "batch_size": 8}


def test_the_views_have_the_names_and_the_frames_own_rows():
    frame = birds()
    frame.loc[frame.index[frame.kind == "wren"][:10], "kind"] = "finch"
    model = new_model()
    model.fit(
        20, frame, callbacks=(recorder := ExampleRecorder()), label="kind", validation_split=0.2
    )
    assert frame.iloc[recorder.frame.index].equals(model.splits.train)
    assert recorder.frame.label.tolist() == model.splits.train.kind.map(NAMES.index).tolist()
    shown = ExampleBrowser(recorder)._caption()
    assert all(each in shown for each in ("finch", "wren", "wing"))
    assert set(audit(model, *model.splits, references=2).by_class["name"]) == set(NAMES)


def test_the_check_and_the_rate_search_take_a_frame():
    assert new_model().check(birds(), label="kind").findings == ()
    by_frame = find_lr(new_model(), birds(), steps=20, label="kind").frame
    assert by_frame.equals(find_lr(new_model(), arrays_of(birds()), steps=20).frame)


def at(column, value, row=3):
    def change(frame):
        values = frame[column].tolist()
        values[row] = value
        return frame.assign(**{column: values})

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(place="wood"), "'place' holds text, such as 'wood'.*get_dummies"),
        (lambda f: f.assign(seen=pd.Timestamp("2020-01-01")), "'seen' holds dates"),
        (at("wing", "?"), r"'wing' holds text, such as '\?' in row 1003.*to_numeric"),
        (at("wing", np.nan), "1 missing value in the column 'wing', from row 1003"),
        (at("sings", None), "missing value in the column 'sings'"),
        (at("eggs", np.inf), "infinity in the column 'eggs', in row 1003"),
        (at("kind", None), "missing value in the column 'kind'"),
        (at("kind", " "), "missing value in the column 'kind'"),
        (at("kind", "Owl "), "'Owl ' and 'owl'"),
        (lambda f: f.rename(columns={"kind": "kinds"}), "no column 'kind'. Did you mean 'kinds'"),
        (lambda f: f.rename(columns={"eggs": "wing"}), "two columns named 'wing'"),
        (lambda f: f[["kind"]], "no column beside 'kind'"),
        (lambda f: pd.read_csv(io.StringIO(f.to_csv(sep=";"))), "columns are.*wing;kind"),
        (lambda f: f.iloc[:0], "no rows"),
    ],
)
def test_what_cannot_be_learnt_from_is_named_and_nothing_is_kept(change, message):
    model = new_model()
    with pytest.raises((TypeError, ValueError), match=message):
        model.train(1, change(birds()), label="kind")
    model.train(1, birds(), label="kind")
    assert model.class_names == NAMES


@pytest.mark.parametrize(
    ("loss", "data", "options", "message"),
    [
        (nn.CrossEntropyLoss, birds(), {"label": None}, "name the column to predict"),
        (nn.CrossEntropyLoss, arrays_of(birds()), {}, "no DataFrame"),
        (nn.MSELoss, birds(), {}, "take for quantities"),
        (nn.BCEWithLogitsLoss, birds(), {}, "take for quantities"),
        (nn.BCEWithLogitsLoss, birds().assign(kind=2), {}, "label 2 in the column 'kind'"),
        (
            nn.CrossEntropyLoss,
            birds(),
            {"valid_dataset": at("kind", "wran")(birds())},
            "'wran'.*'wren'",
        ),
        (
            nn.CrossEntropyLoss,
            birds(),
            {"valid_dataset": birds(), "validation_split": 0.1},
            "either",
        ),
        (nn.CrossEntropyLoss, birds(), {"validation_split": 20}, "validation_split"),
        (nn.CrossEntropyLoss, birds(), {"validation_split": 0.001}, "none to validate"),
        (nn.CrossEntropyLoss, birds(), {"class_weight": "even"}, "'balanced'"),
        (nn.CrossEntropyLoss, birds(), {"class_weight": {"emu": 2}}, "'emu', but"),
        (nn.MSELoss, birds().assign(kind=1), {"class_weight": "balanced"}, "of quantities"),
        (
            lambda: torch.nn.CrossEntropyLoss(torch.ones(3)),
            birds(),
            {"class_weight": {}},
            "its own",
        ),
    ],
)
def test_arguments_that_cannot_work_are_refused(loss, data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        new_model(loss).fit(1, data, **{"label": "kind"} | options)


def by_hand(outputs, labels):
    return lk.ops.cross_entropy(outputs, labels)


@pytest.mark.parametrize("options", [{}, {"accumulate_grad_batches": 4}])
@pytest.mark.parametrize("given", ["balanced", {"owl": 5.0}, {1: 5.0}])
@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss, torch.nn.CrossEntropyLoss, lambda: by_hand])
def test_class_weights_are_scikit_learns_and_leave_the_validation_alone(loss, given, options):
    frame, (x, y) = birds(), map(torch.tensor, arrays_of(birds()))
    model = new_model(loss, **options)
    weight, bias = (
        torch.tensor(each.asnumpy(), requires_grad=True) for each in model.network.get_parameters()
    )
    size = 30 if options else 100
    model.fit(1, frame, frame, label="kind", class_weight=given, batch_size=size)
    weights = compute_sample_weight(given if given == "balanced" else {1: 5.0}, y)
    expected = (
        F.cross_entropy(x @ weight.T + bias, y, reduction="none") * torch.tensor(weights)
    ).mean()
    expected.backward()
    assert model.history.loss[0] == pytest.approx(expected.item(), 1e-5)
    after = [(each - 0.1 * each.grad).detach() for each in (weight, bias)]
    np.testing.assert_allclose(model.network.weight.asnumpy(), after[0], atol=1e-5)
    plain = F.cross_entropy(x @ after[0].T + after[1], y).item()
    assert model.history.val_loss[0] == pytest.approx(plain, 1e-5)
    model.train(1, frame, batch_size=size)
    assert model.history.loss[1] == pytest.approx(plain, 1e-5)


def test_class_weights_with_one_output_and_in_graph_mode():
    lk.set_context(mode=lk.GRAPH_MODE)
    frame = birds().assign(kind=lambda f: f.kind.where(f.kind == "owl", "other"))
    model, y = (
        new_model(nn.BCEWithLogitsLoss, 1, 0.0),
        torch.tensor((frame.kind == "owl").to_numpy(float)),
    )
    logits = torch.tensor(model.predict(arrays_of(birds())[0]).asnumpy()[:, 0]).double()
    losses = F.binary_cross_entropy_with_logits(logits, y, reduction="none").numpy()
    for given, weights in (("balanced", "balanced"), ({"other": 3}, {0: 3})):
        model.train(12, frame, label="kind", class_weight=given, batch_size=100)
        expected = (losses * compute_sample_weight(weights, y)).mean()
        assert model.history.loss[-12:].tolist() == pytest.approx([expected] * 12, 1e-5)


def test_a_weighted_split_run_is_resumed_and_rewound(tmp_path):
    def trained(epochs, **options):
        model = new_model()
        model.fit(
            epochs, birds(), label="kind", validation_split=0.2, class_weight="balanced", **options
        )
        return model

    expected = (whole := trained(3)).history.drop(columns="seconds")
    trained(1, resume=tmp_path)
    assert trained(3, resume=tmp_path).history.drop(columns="seconds").equals(expected)
    whole.rewind(4)
    whole.resume()
    assert whole.history.drop(columns="seconds").equals(expected)
    assert whole.run.settings["class_weight"] == "balanced"


def test_an_audits_references_are_weighted_as_the_target_was(monkeypatch):
    model, seen, train = new_model(), [], Model.train
    model.fit(2, birds(), label="kind", validation_split=0.5, class_weight="balanced")

    def noting(reference, *args, **kwargs):
        train(reference, *args, **kwargs)
        seen.append(reference.run.settings["class_weight"])

    monkeypatch.setattr(Model, "train", noting)
    audit(model, *model.splits, references=2)
    audit(model, *model.splits, references=2, build=new_model)
    assert seen == ["balanced"] * 4


def test_private_training_refuses_weights():
    model = new_model(privacy=DifferentialPrivacy(epsilon=3, delta=1e-5))
    with pytest.raises(ValueError, match="private training"):
        model.train(1, birds(), label="kind", class_weight="balanced")
