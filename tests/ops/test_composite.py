import pytest

import labkit as lk
from labkit import Parameter, Tensor, nn, ops


def test_an_optimizer_written_with_maps_and_assignments():
    update = ops.MultitypeFuncGraph("update")

    @update.register("Tensor", "Tensor", "Tensor")
    def _(rate, weight, gradient):
        return ops.depend(True, ops.assign_sub(weight, rate * gradient))

    class Descent(nn.Optimizer):
        def construct(self, gradients):
            return ops.HyperMap()(ops.partial(update, self.get_lr()), self.parameters, gradients)

    optimizer = Descent(0.5, [Parameter(1.0, "a"), Parameter(2.0, "b")])
    assert optimizer((Tensor(1.0), Tensor(-1.0))) == (True, True)
    assert [parameter.item() for parameter in optimizer.parameters] == [0.5, 2.5]


def test_bodies_are_chosen_by_type():
    kind = ops.MultitypeFuncGraph("kind")
    kind.register("Number")(lambda x: "number")
    kind.register("Tensor")(lambda x: "tensor")
    assert ops.HyperMap(kind)([1.5, (Tensor(1), 2)]) == ("number", ("tensor", "number"))
    with pytest.raises(ValueError, match=r"kind: no body takes \('str',\)"):
        kind("text")


def test_map_stays_at_the_top_and_can_run_backwards():
    calls = []
    lengths = ops.Map(reverse=True)(lambda item: calls.append(item) or len(item), [(1,), (1, 2)])
    assert (lengths, calls) == ((1, 2), [(1, 2), (1,)])
    with pytest.raises(ValueError, match=r"one length, but got 1 item.*2 item"):
        ops.HyperMap(max)([1], [1, 2])


def test_lars_operator_follows_the_formula():
    (rescaled,) = ops.Lars(1.0, 2.0)([Tensor([3.0, 4.0])], [Tensor([0.0, 4.0])], 1.0)
    assert rescaled.tolist() == [2 * 5 / (4 + 5 + 1) * each for each in (0 + 3, 4 + 4)]


def test_clipping_refuses_what_it_cannot_do():
    with pytest.raises(RuntimeError, match="the norm is inf"):
        ops.clip_by_norm(Tensor(float("inf")), 1.0, error_if_nonfinite=True)
    with pytest.raises(TypeError, match="clip_by_value: 'x' must be a Tensor"):
        ops.clip_by_value([1.0], 0, 1)


def test_the_first_norm_sums_magnitudes():
    """As documented. MindSpore 2.10 sums signed values, and can flip the gradient."""
    assert ops.clip_by_norm(Tensor([1.0, -3.0]), 2.0, 1.0).tolist() == pytest.approx([0.5, -1.5])


def test_jit_takes_the_compilers_options_and_no_others():
    assert lk.jit(jit_level="O1", fullgraph=True)(abs)(-1) == 1
    with pytest.raises(TypeError, match="Did you mean 'backend'"):
        lk.jit(backends="GE")
