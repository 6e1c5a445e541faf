"""TensorBoard's own reader is the judge of the files."""

import csv
import json

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import labkit as lk
from labkit import Tensor, nn, ops
from labkit.core.scope import scope
from labkit.train.callbacks.base import CallbackParams, RunContext


def events(folder):
    return EventAccumulator(str(folder), {"histograms": 0}).Reload()


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.fc = nn.Dense(4, 2)

    def construct(self, x):
        ops.ScalarSummary()("rows", Tensor(len(x)))
        ops.TensorSummary()("shape", Tensor(x.shape))
        return self.fc(x.reshape(-1, 4))


def model_and_data():
    net = Net()
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), {"acc"})
    return model, (np.random.rand(12, 1, 2, 2), np.arange(12) % 2)


def test_a_record_of_each_kind(tmp_path):
    with lk.SummaryRecord(tmp_path, export_options={"tensor_format": "npy"}) as record:
        record.add_value("scalar", "loss/训练", Tensor([0.25]))
        record.add_value("tensor", "../t", Tensor([[1, 2]]))
        ops.HistogramSummary()("h", Tensor([1.0, 3.0, np.inf]))
        ops.ImageSummary()("i", Tensor(np.random.randn(1, 3, 4, 6)))
        assert record.record(7) and record.record(8)
    read = events(tmp_path)
    assert [(each.step, each.value) for each in read.Scalars("loss/训练")] == [(7, 0.25)]
    assert make_ndarray(read.Tensors("../t")[0].tensor_proto).tolist() == [[1, 2]]
    assert read.Histograms("h")[0].histogram_value.sum == 4
    assert (read.Images("i")[0].height, read.Images("i")[0].width) == (4, 6)
    assert np.load(tmp_path / "export" / "tensor" / "..%2Ft_7.npy").tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="closed"):
        record.record(9)


def test_a_full_file_gets_no_more(tmp_path):
    with lk.SummaryRecord(tmp_path, max_file_size=1) as record:
        record.add_value("scalar", "x", Tensor(1.0))
        with pytest.warns(UserWarning, match="max_file_size"):
            assert not record.record(1)


def test_the_collector_follows_a_run(tmp_path):
    model, data = model_and_data()
    collector = lk.SummaryCollector(tmp_path, 3, custom_lineage_data={"note": "<b>*x*"})
    model.fit(1, data, data, callbacks=collector, batch_size=2)
    read, history = events(tmp_path), model.history.set_index("step")
    losses = {each.step: each.value for each in read.Scalars("loss")}
    assert losses == pytest.approx(history.loss[[1, 3, 6]].to_dict())
    assert [each.value for each in read.Scalars("rows")] == [2, 2, 2]
    assert read.Scalars("eval/acc")[0].value == pytest.approx(history.acc[6])
    assert (read.Tags()["histograms"], read.Tags()["images"]) == (
        ["fc.weight", "fc.bias"],
        [],  # No training row is shared unasked.
    )
    assert (
        b"    note: <b>*x*" in read.Tensors("settings/text_summary")[0].tensor_proto.string_val[0]
    )


def test_the_collector_keeps_to_what_is_specified(tmp_path):
    model, data = model_and_data()
    collector = lk.SummaryCollector(tmp_path, 1, {"histogram_regular": ".*bias"}, False)
    model.train(1, data, collector)
    tags = events(tmp_path).Tags()
    assert (tags["scalars"], tags["histograms"], tags["images"]) == (["rows"], ["fc.bias"], [])
    with pytest.raises(ValueError, match="collect_metric"):
        lk.SummaryCollector(tmp_path, collect_specified_data={"collect_metrics": True})


def test_the_profiler_counts_layers_and_stops_by_itself(tmp_path):
    net, x = Net(), Tensor(np.ones((2, 4), np.float32))
    with pytest.warns(UserWarning, match="max_calls"), lk.Profiler(tmp_path, max_calls=6):
        for _ in range(5):
            net(x)
    with open(tmp_path / "profiler" / "operators.csv") as file:
        calls = {row["name"]: row["calls"] for row in csv.DictReader(file)}
    assert calls["layer fc (Dense)"] == calls["aten::linear"] == "3"
    assert json.loads((tmp_path / "profiler" / "timeline.json").read_text())["traceEvents"]
    assert scope.call_taps == scope.update_taps == ()


def test_the_rate_falls_on_a_plateau():
    model, data = model_and_data()
    plateau = lk.train.ReduceLROnPlateau("loss", 0.5, patience=2, min_delta=100, min_lr=0.03)
    model.train(7, data, plateau)
    assert model.history.lr.tolist() == pytest.approx([0.1, 0.1, 0.1, 0.05, 0.05, 0.03, 0.03])


def test_building_checks_the_data_and_trains_nothing():
    model, (x, y) = model_and_data()
    before = model.predict_network.fc.weight.tolist()
    model.build((x, y), (x, y))
    assert model.predict_network.fc.weight.tolist() == before
    with pytest.raises(ValueError, match="reshape"):
        model.build((x[:3, 0, 0, :1], y[:3]))


def test_a_sink_runs_on_across_passes():
    seen = []
    run = lk.data_sink(
        lambda x: seen.append(int(x)) or x,
        lk.dataset.NumpySlicesDataset([1, 2, 3], shuffle=False),
        2,
    )
    assert [int(run()), int(run())] == [2, 1] and seen == [1, 2, 3, 1]


@pytest.mark.parametrize("values", [[1e30], [-3e38, -3e38], [0.0], [1e30, 1.0000001e30]])
def test_a_histogram_of_diverged_weights(tmp_path, values):
    with lk.SummaryRecord(tmp_path) as record:
        record.add_value("histogram", "h", Tensor(values))
        record.record(1)
    assert sum(events(tmp_path).Histograms("h")[0].histogram_value.bucket) == len(values)


def test_a_loop_of_ones_own_drives_the_collector(tmp_path):
    run = CallbackParams(train_network=Net(), mode="train", cur_step_num=1, net_outputs=Tensor(2.0))
    with lk.SummaryCollector(tmp_path) as collector:
        collector.begin(RunContext(run))
        ops.ScalarSummary()("loss", Tensor(9.0))
        collector.step_end(RunContext(run))
        run.update(mode="eval", metrics={"acc": 0.5})
        collector.end(RunContext(run))
    read = events(tmp_path)
    scalars = {tag: read.Scalars(tag)[0].value for tag in read.Tags()["scalars"]}
    assert scalars == {"loss": 9, "loss/auto": 2, "eval/acc": 0.5}
    assert "network/text_summary" in read.Tags()["tensors"]


def test_a_second_profiler_stops_the_first(tmp_path):
    first, x = lk.Profiler(tmp_path / "first"), ops.ones((1, 4))
    nn.ReLU()(x)
    with pytest.warns(UserWarning, match="still running"):
        second = lk.Profiler(tmp_path / "second")
    nn.Tanh()(x)
    tables = [(each.analyse() / "operators.csv").read_text() for each in (second, first)]
    assert [("ReLU" in each, "Tanh" in each) for each in tables] == [(False, True), (True, False)]


def test_steps_count_on_after_initial_epoch_and_in_a_second_call(tmp_path):
    model, data = model_and_data()
    asked = {"collect_input_data": True}
    model.train(
        3, data, lk.SummaryCollector(tmp_path / "a", 6, asked), initial_epoch=2, batch_size=2
    )
    assert [each.step for each in events(tmp_path / "a").Scalars("loss")] == [13, 18]
    assert events(tmp_path / "a").Tags()["images"] == ["input_data"]
    model.train(1, data, lk.SummaryCollector(tmp_path / "b", 6), batch_size=2)
    assert [each.step for each in events(tmp_path / "b").Scalars("loss")] == [19, 24]
