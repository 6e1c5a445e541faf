import numpy as np

import labkit as lk
from labkit import nn
from labkit.communication import get_rank


def test_the_passes_are_replayed_unless_they_hold_a_collective():
    def trained(capture, mode, make_layer):
        lk.set_context(capture=capture)
        lk.set_auto_parallel_context(parallel_mode=mode, gradients_mean=True)
        lk.set_seed(0)
        x = np.random.default_rng(get_rank()).normal(size=(120, 4)).astype("f")
        net = nn.SequentialCell(nn.Dense(4, 4), make_layer())
        model = lk.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params()))
        model.train(1, (x, x), batch_size=4)
        return model.history.loss.tolist(), model.explain()

    def on_each_rank():
        cases = [
            ("data_parallel", lambda: nn.BatchNorm1d(4)),
            ("data_parallel", lambda: nn.SyncBatchNorm(4)),
            ("semi_auto_parallel", lambda: nn.Dense(4, 4).shard(((1, 1), (2, 1)))),
        ]
        # The ranks need not agree on whether to replay.
        uneven = "off" if get_rank() else "on"
        return [[trained(each, *case) for each in ("off", "on", uneven)] for case in cases]

    results = lk.launch(on_each_rank, nproc=2)
    for (eager, _), (captured, _), (uneven, _) in results:
        assert eager == captured == uneven
    plain, synchronised, split = (runs[1][1] for runs in results)
    assert "passes were replayed" in plain
    for said in (synchronised, split):
        assert "All ran eagerly, because it exchanges values" in said
