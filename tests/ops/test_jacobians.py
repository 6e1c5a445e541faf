import numpy as np
import pytest

from labkit import Parameter, Tensor, grad, jacfwd, jacrev, jvp, nn, ops, vjp, vmap

both_ways = pytest.mark.parametrize("jacobian", [jacrev, jacfwd])


class Sevenfold(nn.Cell):
    def construct(self, x):
        return x * 2

    def bprop(self, x, out, dout):
        return (dout * 7,)


def cubes(x):
    return (x**3).sum()


@both_ways
def test_hessians(jacobian):
    x = Tensor([1.0, 2.0])
    for first in (grad, jacrev, jacfwd):
        assert jacobian(first(cubes))(x).tolist() == [[6, 0], [0, 12]]
    assert grad(lambda x: jacobian(cubes)(x).sum())(x).tolist() == [6, 12]


def test_a_hessian_times_a_vector():
    x, v = Tensor([1.0, 2.0]), Tensor([1.0, 10.0])
    assert jvp(grad(cubes), x, v)[1].tolist() == [6, 120]
    assert vjp(grad(cubes), x)[1](v)[0].tolist() == [6, 120]


@both_ways
def test_blocks_go_by_output_and_then_by_input(jacobian):
    a, b = Tensor([1.0, 2.0, 3.0]), Tensor([4.0, 5.0])
    (by_a, by_b), (sum_by_a, sum_by_b) = jacobian(lambda a, b: (a[:2] * b, a.sum()), (0, 1))(a, b)
    assert by_a.tolist() == [[4, 0, 0], [0, 5, 0]] and by_b.tolist() == [[1, 0], [0, 2]]
    assert sum_by_a.tolist() == [1, 1, 1] and sum_by_b.tolist() == [0, 0]
    found, extra = jacobian(lambda k, b: (b * k, b), (1,), has_aux=True)(3, b)
    assert found.tolist() == [[3, 0], [0, 3]] and extra.tolist() == [4, 5]


@both_ways
def test_a_cells_own_backward_pass_counts(jacobian):
    x = Tensor([1.0, 2.0])
    assert jacobian(Sevenfold())(x).tolist() == [[7, 0], [0, 7]]
    assert vjp(Sevenfold(), x)[1](x)[0].tolist() == jvp(Sevenfold(), x, x)[1].tolist() == [7, 14]


def test_forward_through_an_operator_without_a_second_derivative():
    x = Tensor([1.0, 4.0])
    np.testing.assert_allclose(jacfwd(nn.HSigmoid())(x), [[1 / 6, 0], [0, 0]], rtol=1e-6)
    np.testing.assert_allclose(jvp(nn.HSigmoid(), x, x * 6)[1], [1, 0], rtol=1e-6)


def test_vjp_by_weights_can_be_asked_twice():
    w = Parameter([3.0, 4.0], "w")
    _, backward = vjp(lambda x: w * x, Tensor([1.0, 2.0]), weights=[w])
    for scale in (1.0, 2.0):
        (by_x,), (by_w,) = backward(ops.ones(2) * scale)
        assert by_x.tolist() == [3 * scale, 4 * scale] and by_w.tolist() == [scale, 2 * scale]
    with pytest.raises(ValueError, match="of shapes"):
        backward(ops.ones(3))


def test_gradients_of_each_sample():
    x, w = Tensor([[1.0, 2.0], [3.0, 4.0]]), Parameter([1.0, 1.0], "w")
    assert vmap(grad(lambda row: (w * row).sum(), None, w))(x).tolist() == x.tolist()
    assert vmap(grad(cubes), 1, 1)(x).tolist() == vmap(vmap(grad(cubes)))(x).tolist()
    assert vmap(grad(cubes))(x).tolist() == [[3, 12], [27, 48]]


def test_vmap_keeps_a_cells_own_backward_pass():
    assert grad(vmap(Sevenfold()))(Tensor([1.0, 2.0])).tolist() == [7, 7]


def test_vmap_over_a_list_of_cells():
    cells, x = nn.CellList([nn.Dense(2, 1), nn.Dense(2, 1)]), Tensor([[1.0, 2.0], [3.0, 4.0]])
    np.testing.assert_allclose(vmap(cells, None)(x), [cell(x).asnumpy() for cell in cells])
    np.testing.assert_allclose(vmap(cells)(x), [cells[i](x[i]).asnumpy() for i in range(2)])
    with pytest.raises(ValueError, match="one size"):
        vmap(cells)(x[:1])
