import math
import pickle

import numpy as np
import pytest

import labkit as lk
from labkit import Tensor, nn

pytestmark = pytest.mark.usefixtures("served")


def training_step():
    net = nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Dense(4, 2))
    optimizer = nn.Adam(net.trainable_params(), [0.1, 0.2, 0.3])
    return nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()


def test_compiling_changes_no_later_result():
    from mindspore.common.api import _executor

    x, y = Tensor(np.float32(np.random.rand(8, 3))), Tensor(np.ones((8, 2), np.float32))
    ends = []
    for compiles in (False, True):
        lk.set_seed(1)
        step = training_step()
        if compiles:
            assert _executor.compile(step, x, y, phase="train") == ("train", True)
            step.compile(x, y)
        step(x, y)
        ends.append([each.tolist() for each in step.get_parameters()])
    assert ends[0] == ends[1]
    with pytest.raises(ValueError, match=r"shape \(8, 2\)"):
        _executor.compile(step, y, y)


def test_a_hand_written_loop_drives_callbacks(tmp_path, capsys):
    from mindspore.train import callback as c

    params = c._InternalCallbackParam()
    params.train_network, params.batch_num, params.cur_epoch_num = nn.Dense(1, 1), 2, 1
    context = c.RunContext(params)
    saver = c.ModelCheckpoint("net", tmp_path, c.CheckpointConfig(2))
    with c._CallbackManager([saver, c.LossMonitor(2)]) as manager:
        manager.begin(context)
        for params.cur_step_num in (1, 2):
            params.net_outputs = Tensor(0.5)
            manager.step_end(context)
    assert [path.name for path in tmp_path.iterdir()] == ["net-1_2.ckpt"]
    assert capsys.readouterr().out == "epoch: 1 step: 2, loss is 0.5\n"


def test_update_param_checks_the_shape():
    from mindspore.train.serialization import _update_param

    weight = lk.Parameter([1.0, 2.0])
    _update_param(weight, lk.Parameter([3.0, 4.0]), False)
    assert weight.tolist() == [3, 4]
    with pytest.raises(RuntimeError, match="shape"):
        _update_param(weight, lk.Parameter([3.0]), False)


def test_an_initializer_made_of_the_private_helpers():
    from mindspore.common import initializer as init

    class Bound(init.Initializer):
        def _initialize(self, arr):
            fan = init._calculate_correct_fan(arr.shape, "fan_out")
            init._assignment(arr, init._calculate_gain("relu") / math.sqrt(fan))

    np.testing.assert_allclose(init.initializer(Bound(), (8, 3, 2, 2)), 0.25)
    assert init._calculate_fan_in_and_fan_out((8, 3, 2, 2)) == (12, 32)


def test_the_validator():
    from mindspore._checkparam import Rel, Validator

    assert Validator.check_float_range(0.9, 0.0, 1.0, Rel.INC_NEITHER, "beta1", "Adam") == 0.9
    with pytest.raises(ValueError, match=r"Adam: 'beta1' must be within \(0.0, 1.0\)"):
        Validator.check_float_range(1.0, 0.0, 1.0, Rel.INC_NEITHER, "beta1", "Adam")
    with pytest.raises(TypeError, match="'n' must be int, but got True"):
        Validator.check_positive_int(True, "n")
    with pytest.raises(TypeError, match="float or tuple"):
        Validator.check_value_type("eps", 1, [float, tuple], "Adam")


def test_the_private_view_of_the_parallel_context():
    from mindspore.parallel import _utils, get_algo_parameters, set_algo_parameters
    from mindspore.parallel._auto_parallel_context import auto_parallel_context

    assert not auto_parallel_context().get_device_num_is_set()
    with pytest.warns(UserWarning, match="one process"):
        lk.set_auto_parallel_context(device_num=8, mirror_mean=True)
    assert auto_parallel_context().get_device_num_is_set()
    assert (_utils._get_device_num(), _utils._get_gradients_mean()) == (8, True)
    set_algo_parameters(tensor_slice_align_size=32)
    assert get_algo_parameters("tensor_slice_align_size") == 32
    with pytest.raises(ValueError, match="Did you mean 'fully_use_devices'"):
        set_algo_parameters(fully_use_device=True)


def test_the_graph_language():
    import mindspore.common.dtype as mstype
    import mindspore.ops.functional as F

    assert list(F.make_range(F.tuple_len(F.make_tuple(1, 2)))) == [0, 1]
    assert F.issubclass_(F.dtype(Tensor(1.0)), mstype.float_) and mstype.half is lk.float16
    assert mstype.dtype_to_nptype(mstype.int32) is np.int32
    assert [each.item() for each in F.hyper_add((Tensor(1),), (Tensor(2),))] == [3]


def test_the_first_keywords_of_pooling():
    from mindspore.ops import operations as P

    pool = pickle.loads(pickle.dumps(P.MaxPool(padding="SAME", ksize=2, strides=2)))
    assert pool(Tensor([[[[1.0, 2.0, 3.0]]]])).tolist() == [[[[2, 3]]]]


def test_a_mutable_tuple_has_a_gradient():
    import mindspore as ms

    def product(scale, pair, last):
        return scale * pair[0] * pair[1] * last

    inputs = 2, ms.mutable([Tensor(3.0), Tensor(5.0)]), Tensor(7.0)
    (first, second), last = ms.ops.GradOperation(get_all=True)(product)(*inputs)
    assert [each.item() for each in (first, second, last)] == [70, 42, 30]
    assert ms.grad(product, 2)(*inputs).item() == 30
