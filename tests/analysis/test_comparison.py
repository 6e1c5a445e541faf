import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labkit import Model, nn
from labkit.analysis import Comparison
from tests.analysis.networks import adam, images, mlp, momentum

SAMPLES = Path(__file__).parents[1] / "data" / "histories"


@pytest.fixture
def models():
    def fitted(optimizer, epochs):
        model = Model(net := mlp(1), nn.CrossEntropyLoss(), optimizer(net), {"acc"})
        model.fit(epochs, images(), images())
        return model

    return {"slow": fitted(momentum(0.001), 2), "fast": fitted(adam(0.01), 3)}


def history(**columns):
    return pd.DataFrame({"step": np.arange(len(columns["loss"])) + 1, **columns})


def test_the_table_has_settings_and_best_figures(models):
    table, fast = Comparison(models).table, models["fast"].history
    assert table.optimizer.to_dict() == {"slow": "Momentum", "fast": "Adam"}
    assert table[["learning_rate", "steps", "epochs"]].to_numpy().tolist() == [
        [0.001, 40, 2],
        [0.01, 60, 3],
    ]
    best = table.loc["fast", ["final loss", "min val_loss", "max acc"]].tolist()
    assert best == [fast.loss[-3:].mean(), fast.val_loss.min(), fast.acc.max()]


def test_saved_histories_give_the_same_results(models, tmp_path):
    expected = Comparison(models).table
    for name, model in models.items():
        model.history.to_pickle(tmp_path / f"{name}.pickle")
        model.history.to_csv(tmp_path / f"{name}.csv")
    pickled = {name: pd.read_pickle(tmp_path / f"{name}.pickle") for name in models}
    pd.testing.assert_frame_equal(Comparison(pickled).table, expected)
    Comparison(models).to_csv(tmp_path / "both.csv")
    for runs in (tmp_path / "both.csv", pd.read_csv(tmp_path / "both.csv")):
        pd.testing.assert_frame_equal(Comparison(runs).table, expected)
    paths = [tmp_path / f"{name}.csv" for name in models]
    pd.testing.assert_frame_equal(Comparison(paths).table, expected.loc[:, "steps":])
    for path, model in zip(paths, models.values(), strict=True):
        Comparison(model).to_csv(path)
    pd.testing.assert_frame_equal(Comparison(paths).table, expected)


def test_histories_of_format_1_still_open():
    frame = pd.read_csv(SAMPLES / "format-1.csv")
    frame.attrs = json.loads((SAMPLES / "format-1-attrs.json").read_text())
    for run in (SAMPLES / "format-1.csv", frame):
        comparison = Comparison({"old": run})
        assert comparison.columns == ["loss", "val_loss", "acc", "lr", "loss_scale"]
        assert comparison.table.loc["old", ["steps", "max acc"]].tolist() == [4, 0.75]
    assert comparison.table.optimizer["old"] == "Momentum"
    frame.attrs["labkit_format"] = 2
    with pytest.raises(ValueError, match="a newer labkit"):
        Comparison([frame])


def test_compared_runs_of_format_1_still_open():
    runs = Comparison(SAMPLES / "format-1-runs.csv").histories
    assert {name: run.to_dict("list") for name, run in runs.items()} == {
        "0.10": {"step": [1, 2], "loss": [0.9, 0.8], "acc": [0.25, 0.5]},
        "=2": {"step": [1], "loss": [0.7]},
    }


def test_histories_of_format_2_still_open(tmp_path):
    comparison = Comparison(SAMPLES / "format-2.csv")
    assert comparison.histories["slow"].attrs["settings"] == {"optimizer": "SGD", "momentum": 0.9}
    assert comparison.table.optimizer.to_dict() == {"slow": "SGD", "fast": "Adam"}
    assert comparison.histories["fast"].to_dict("list") == {"step": [1], "loss": [0.7], "run": [3]}
    later = (SAMPLES / "format-2.csv").read_text().replace('format"": 2', 'format"": 3')
    (tmp_path / "later.csv").write_text(later)
    with pytest.raises(ValueError, match="a newer labkit"):
        Comparison(tmp_path / "later.csv")


CLEAN = "step,loss,acc\n1,1.5,\n2,0.25,0.5\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        GERMAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode("utf-8-sig"),
        "sep=;\n" + GERMAN,
        "My run\n\n" + CLEAN,
        CLEAN.replace(",\n", "\n"),
        "Run,3,May\nRate,0.1,\n,,\n" + CLEAN,
        "Lauf 3, Mai, neu\n" + GERMAN,
        "\n" + CLEAN.replace("\n", ",\n,,\n\n"),
        CLEAN.replace("step,loss,", " Step , LOSS, "),
        ",step,loss,acc\n0,1,1.5,NA\n1,2,0.25,0.5\n",
    ],
)
def test_a_file_as_people_save_it(content, tmp_path):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    expected = history(loss=[1.5, 0.25], acc=[np.nan, 0.5])
    pd.testing.assert_frame_equal(Comparison(tmp_path / "a.csv").histories["a"], expected)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + "Average,0.875,0.5\n", "line 4 .*totals"),
        (CLEAN + ",1.75,0.5\n", "line 4 .*totals"),
        ("run,step,loss\nmean,1,2\nsum,1,4\nTotal,,6\n", "line 4 .*totals"),
        ("step,loss\n1,4\n2,3\n3,2\n4,1\n10,10\n", "line 6 .*totals"),
        ("run,step,loss\na,1,4\na,2,3\nb,1,2\nTotal,4,9\n", "line 5 .*totals"),
        ("step;loss\n1;1.500\n", "could be 1.5 or 1500"),
        ("run,step,loss,labkit\na,1,2,{broken\n", "'labkit' of 'a' is damaged"),
    ],
)
def test_what_is_no_step_of_a_history_is_named(content, words, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(ValueError, match=words):
        Comparison(tmp_path / "a.csv")


def test_headings_may_be_written_as_words(tmp_path):
    (tmp_path / "a.csv").write_text("Step,Loss,Val Loss,Loss Scale\n1,2,3,4\n")
    assert Comparison(tmp_path / "a.csv").columns == ["loss", "val_loss", "loss_scale"]


def test_settings_survive_a_spreadsheet(tmp_path):
    settings = {"learning_rate": 0.125, "note": '=1; "é", 2', "id": "007", "sizes": [1, 2]}
    run = history(loss=[1.5, 0.25])
    run.attrs["settings"] = settings
    saved = pd.read_csv(io.StringIO(Comparison({"a": run, "b": run[:1]}).to_csv()))
    saved.sort_values("loss").to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    back = Comparison(tmp_path / "a.csv").histories
    assert back["a"].attrs["settings"] == back["b"].attrs["settings"] == settings
    assert back["a"].loss.tolist() == [1.5, 0.25]


def test_each_run_comes_back_with_its_own_columns(tmp_path):
    runs = {
        "scaled": history(loss=[1.0, 0.5], epoch=[1, 1], overflow=[True, False]),
        "lost": history(loss=[np.nan], acc=[np.nan]),
    }
    Comparison(runs).to_csv(tmp_path / "runs.csv")
    back = Comparison(tmp_path / "runs.csv").histories
    for name, run in runs.items():
        pd.testing.assert_frame_equal(back[name], run)


@pytest.mark.parametrize("name", ["run", "Run", "labkit", "LR", "Loss", "column_0", "steps"])
@pytest.mark.parametrize("values", [[np.nan, 0.5, 0.75], [0.25, 0.5, 0.75]])
def test_a_metric_may_have_any_name(name, values, tmp_path):
    run = history(loss=[3.0, 2.0, 1.0], lr=[0.5] * 3, **{name: values})
    comparison = Comparison({"a": run})
    run.to_csv(tmp_path / "a.csv", index=False)
    comparison.to_csv(tmp_path / "runs.csv")
    for each in (comparison, Comparison(tmp_path / "a.csv"), Comparison(tmp_path / "runs.csv")):
        assert list(each.histories) == ["a"] and name in each.columns
        pd.testing.assert_frame_equal(each.histories["a"], run)
    assert comparison.frame["run"].tolist() == ["a"] * 3
    np.testing.assert_array_equal(comparison.frame.iloc[:, -1], values)


def test_a_model_is_one_run_whatever_its_metrics_are_called():
    model = Model(net := mlp(1), nn.CrossEntropyLoss(), adam()(net), {"run": nn.Accuracy()})
    model.fit(2, images(), images())
    assert Comparison(model).table["max run"].tolist() == [model.history["run"].max()]


def test_runs_may_be_numbered():
    both = pd.concat([history(loss=[2.0, 1.0]).assign(run=seed) for seed in (7, 8)])
    assert list(Comparison(both).histories) == ["7", "8"]


def test_a_setting_may_have_the_name_of_a_result():
    run = history(loss=[2.0, 1.0])
    run.attrs["settings"] = {"steps": 100, "run": "x"}
    row = Comparison(run).table.iloc[0].to_dict()
    assert row == {"steps (setting)": 100, "run": "x", "steps": 2, "final loss": 1.0}


def test_names_stay_text_in_a_spreadsheet_and_come_back_whole(tmp_path):
    names = ["=1+1", "-0.1 decay", "'quoted", "NA", "007", "$a_b$ <i>"]
    comparison = Comparison({name: history(loss=[-1.0], **{"@acc": [1.0]}) for name in names})
    head, *rows = csv.reader(io.StringIO(comparison.to_csv()))
    assert (head[3], rows[0][0], rows[1][:3]) == ("'@acc", "'=1+1", ["'-0.1 decay", "1", "-1.0"])
    comparison.to_csv(tmp_path / "runs.csv")
    pd.testing.assert_frame_equal(Comparison(tmp_path / "runs.csv").frame, comparison.frame)
    assert comparison.figure("@acc")._repr_png_()[0].startswith(b"\x89PNG")


def test_smoothing_is_a_moving_average_that_leaves_validation_alone():
    comparison = Comparison([history(loss=[4.0, 2.0, 0.0, 0.0], acc=[np.nan, 0.2, np.nan, 0.8])])
    raw, smooth = comparison.figure(smoothing=0.5).axes[0].lines
    assert raw.get_ydata().tolist() == [4, 2, 0, 0]
    assert smooth.get_ydata()[:3] == pytest.approx([4, (2 + 4 / 2) / 1.5, (2 / 2 + 4 / 4) / 1.75])
    assert comparison.figure("acc").axes[0].lines[0].get_xydata().tolist() == [[2, 0.2], [4, 0.8]]


def test_epochs_of_different_lengths_line_up():
    runs = [history(loss=[1.0] * 4, epoch=[1, 1, 2, 2]), history(loss=[1.0] * 2, epoch=[1, 2])]
    lines = Comparison(runs).figure(by="epoch", smoothing=0).axes[0].lines
    assert [line.get_xdata().tolist() for line in lines] == [[0.5, 1, 1.5, 2], [1, 2]]


def test_a_long_run_keeps_its_spike_and_a_diverged_one_does_not_flatten_the_rest():
    calm = np.ones(100_000)
    calm[54_321] = 2
    comparison = Comparison([history(loss=calm), history(loss=[1, 1e12, np.nan])])
    axes = comparison.figure(smoothing=0).axes[0]
    assert [54_322, 2] in axes.lines[0].get_xydata().tolist()
    assert (len(axes.lines[0].get_xdata()) < 2000, axes.get_ylim()[1] < 5) == (True, True)
    assert np.isnan(comparison.table["final loss"].iloc[1])


def test_bad_input(tmp_path):
    (tmp_path / "empty.csv").write_text("")
    (tmp_path / "words.csv").write_text("step,loss\n1,high\n")
    (tmp_path / "thousands.csv").write_text('STEP,Loss,size\n1,0.5,12\n2,0.4,"1,2 k"\n')
    for runs, error, words in [
        (tmp_path / "thousands.csv", ValueError, "line 3, column 'size': '1,2 k' is not a number"),
        ({}, ValueError, "'runs' is empty"),
        ({"new": Model(nn.ReLU())}, ValueError, "history of 'new' is empty. Train the model"),
        ([3], TypeError, "a Model, a history"),
        ([pd.DataFrame({"step": [1]})], ValueError, "no column 'loss'"),
        (tmp_path / "empty.csv", ValueError, "empty.csv is empty"),
        (tmp_path / "words.csv", ValueError, "numbers as loss, but has 'high'"),
        (tmp_path / "missing.csv", FileNotFoundError, "missing.csv"),
    ]:
        with pytest.raises(error, match=words):
            Comparison(runs)
    with pytest.raises(ValueError, match="Did you mean 'loss'"):
        Comparison([history(loss=[1.0])]).figure("los")


def test_which_way_is_best_goes_by_the_name():
    names = ["val_bce", "MAPE", "top1_error", "lossless_acc", "dice"]
    table = Comparison(history(loss=[1.0, 1.0], **{name: [2.0, 1.0] for name in names})).table
    assert [heading[:3] for heading in table.columns[2::2]] == ["min", "min", "min", "max", "max"]


def test_epochs_that_count_from_0_are_all_counted_and_in_view():
    comparison = Comparison(history(loss=[4, 3, 2, 1], epoch=[0, 0, 1, 1]))
    assert comparison.table.epochs.tolist() == [2]
    (line,) = comparison.figure(by="epoch", smoothing=0).axes[0].lines
    assert line.get_xdata().tolist() == [0.5, 1, 1.5, 2]


def test_runs_may_come_one_by_one_and_print_as_the_table():
    run = history(loss=[0.25])
    comparison = Comparison(run, {"named": run}, [run])
    assert list(comparison.histories) == ["run 1", "named", "run 3"]
    assert repr(comparison).split()[-5:] == ["final", "loss", "0.25", "0.25", "0.25"]


@pytest.mark.filterwarnings("error")
def test_a_name_is_drawn_in_a_font_that_has_its_characters_or_warned_of_once():
    Comparison({"の": history(loss=[1.0])}).figure()._repr_png_()  # In STIX, but not in DejaVu.
    with pytest.warns(UserWarning, match="No font") as caught:
        Comparison({"\U0010fffc\U0010fffd": history(loss=[1.0])}).figure()._repr_png_()
    assert len(caught) == 1
