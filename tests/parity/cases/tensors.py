"""Expressions on a float matrix x, an int32 one i, a mask b, bytes u and a sorted vector v."""

import numpy as np

from tests.parity.table import Table, flattened

CASES = Table()


def expression_case(text, arguments, options, ms, random):
    """The value of the last of the statements."""
    names = {
        "x": np.float32([[1.5, -2, 3], [4, 5.5, -6]]),
        "i": np.int32([[1, 5, 3], [4, 2, 6]]),
        "b": np.bool_([[0, 1, 1], [1, 0, 0]]),
        "u": np.uint8([1, 200]),
        "v": np.float32([1, 3, 5]),
    }
    scope = {name: ms.Tensor(array) for name, array in names.items()}
    scope.update(ms=ms, T=ms.Tensor, __name__=__name__)
    *statements, expression = text.split("; ")
    exec("\n".join(statements), scope)
    return flattened(eval(expression, scope))


def expressions(profiles, lines):
    for line in lines.strip().splitlines():
        for text in line.strip().split("  "):
            CASES.add("tensor", text, expression_case, profiles=profiles)


expressions(
    ("classic", "current"),
    """
    i.sum()  b.sum()  x.sum(1)  x.sum((0, 1), keepdims=True)  x.sum(initial=3)  i.sum(0, ms.float32)
    x.mean(1, True)  x.mean(axis=0, keep_dims=True)  i.mean(0)  x.prod()  i.prod(1, True)
    x.max(1)  x.max(1, True)  x.min(axis=0)  x.max()  x.max(axis=1, return_indices=True)
    x.max(axis=0, initial=0.0, where=b)  x.ptp(0)  b.all(1, True)  b.any()
    x.argmax()  x.argmax(1, True)  b.argmax(1)  x.argmin(1)
    x.std()  x.std(1, 1, True)  x.var(0)  x.var(axis=1, ddof=1)  x.norm()  x.norm(1)  x.norm(dim=1)
    i.cumsum()  x.cumsum(1)  b.cumsum(1)  u.cumsum(0)  i.cumprod(1)  x.trace()  i.trace()
    x.sort()  x.sort(0, True)  x.argsort()  x.topk(2)  v.searchsorted(T([3.0, 4.0]))
    x.view(-1)  x.reshape((3, 2))  x.flatten()  x.flatten('F')  x.flatten(start_dim=1)  x.ravel()
    x.transpose()  x.transpose(0, 1)  x.transpose((0, 1))  x.swapaxes(0, 1)  x.permute(1, 0)  x.mT
    x[None].squeeze(0)  x.expand_dims(1)  x.unsqueeze(-1)  x.expand_as(x[None])
    v.broadcast_to((2, -1))  x.tile((1, 2))  x.resize(2, 2)  x.resize((3, 3))  x.flip((0,))
    x.diagonal(1)  x.tril()  x.narrow(1, 1, 2)  x.split(2, 1)  x.chunk(2, 1)  x.unbind(1)
    x.take(T([0, 9]))  x.take(T([0, 4]), 1, 'wrap')  x.take(T([-1, 4]), axis=1)
    x.gather(T([1, 0]), 1)  T([1, 0, 1]).choose([[1, 2, 3], [4, 5, 6]])  x.nonzero()
    x.fill(3), x  x.itemset(1, 9), x  x.masked_fill(b, 0.0)  x.where(b, x * 0)
    x.clip(0, 4)  x.clip(None, 4)  x.clamp(min=0)  x.round()  x.to(ms.int32)  x.int(), i.half()
    x.itemsize, x.nbytes, x.strides, x.numel(), x.dim(), x.size, x.shape
    x[::-1]  x[:, ::-2]  x[True]  x[[True, False]]  x[[0, 1], [1, 2]]  x[[0, 1], None, [1, 2]]
    x[T(1)]  x[T(0) : T(1)]  x[b]  x[None][0, :, [0, 1]]  x[..., None, -1]
    i[0] = 2.7; i  x[0][1] = 9.0; x  x[0] += 1; x  x[0] = (1, 2, T(3.0)); x  x[b] = 0; x
    y = x.reshape(-1); y[0] = 9.0; x  y = x; y += 1; x
    i / 2  i.div(2)  i.div(2, rounding_mode='floor')  i / 2.0  i // 2  -i % 4  2**i  i**0.5
    u - 2  u + 1.5  b * 2  b * 1.5  b * x  ~b  ~i  i @ i.T  u + u.astype(ms.int8)
    i + x.astype(ms.float16)  x.astype(ms.float16) * T(2.0)
    u.astype(ms.uint16) + u.astype(ms.uint16)
    x.astype(float)  T([-1, 0, 5]).choose([[1, 2, 3], [4, 5, 6]])  x.half().masked_fill(b, -1e9)
    ms.grad(lambda y: y.max(axis=1))(x * 0)  ms.grad(lambda y: y.max())(x * 0)
    x.mul(v)  x.maximum(v)  x.pow(2)  x.less(v)  T(1)  T(1.0)
    """,
)
expressions(
    ("classic",),
    """
    x.repeat(2)  x.repeat(2, 1)  x.repeat([1, 2], 0)  x.repeat(repeats=2, axis=1)
    v[0], v[1] = v[1], v[0]; v  y = x[0]; x[0] = 9.0; y  y = x.T; x[0] = 9.0; y
    y = v.flatten(); y[0] = 9.0; v  y = v.float(); y[0] = 9.0; v  x[:, 1:] = x[:, :-1]; x
    y = v.broadcast_to((2, 3)); y[0][0] = 9.0; y, v  v[[1, 0, 2]] = v; v
    p = ms.Parameter(x); y = p[0], p.T, p.reshape(-1); p.set_data(x * 2); y
    x.item(1)  x.item((1, 1))  v.searchsorted(3, side='right')
    """,
)
expressions(
    ("current",),
    """
    x.max(dim=1)  x.argmin(dim=1)  x.sum(1, True)  x.sum(dim=1, keepdim=True)  b.any(dim=1)  u.sum()
    x.mean(dim=1, keepdim=True)  x.flatten(1)  x.squeeze(0)  x.tile((2,))  i.clip(2.5, 4)
    x.add(x, alpha=2)  3.0 in x  x[None].transpose(0, 2)  x + True
    """,
)
