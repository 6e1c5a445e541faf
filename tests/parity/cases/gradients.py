from tests.parity.table import Table, flattened, normal

CASES = Table()


def gradient_case(name, arguments, options, ms, random):
    w = ms.Parameter(ms.Tensor(normal(random, 2)), name="w")
    position, weights = arguments[0], {None: None, "one": w, "list": [w]}[arguments[1]]
    function = getattr(ms, name)(lambda a, b: (a * b * w, a + w), position, weights, **options)
    return flattened(function(ms.Tensor(normal(random, 2)), ms.Tensor(normal(random, 2))))


for form in ("grad", "value_and_grad"):
    for wanted in ((0, None), ((1,), None), ((1, 0), "list"), (None, "one"), (None, "list")):
        CASES.add("gradient", form, gradient_case, *wanted)
        CASES.add("gradient", form, gradient_case, *wanted, has_aux=True)


def clipping_case(name, arguments, options, ms, random):
    tensors = ms.Tensor(normal(random, 2, 3)), ms.Tensor(normal(random, 4))
    return flattened([getattr(ms.ops, name)(x, *arguments) for x in (tensors, tensors[0])])


CASES.add("clipping", "clip_by_value", clipping_case, -0.5, 0.2)
CASES.add("clipping", "clip_by_value", clipping_case, None, 0.0)
for limit in (0.5, 100.0):
    CASES.add("clipping", "clip_by_global_norm", clipping_case, limit)
    CASES.add("clipping", "clip_by_norm", clipping_case, limit)
CASES.add("clipping", "clip_by_norm", clipping_case, 0.5, float("inf"))


def hook_case(name, arguments, options, ms, random):
    """What a hook is shown, and the gradients after it has had its say."""
    shown = []

    def triple(gradients):
        shown.append(gradients)
        return gradients[0] * 3 if isinstance(gradients, tuple) else gradients * 3

    class Net(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.w = ms.Parameter(ms.Tensor(normal(random, 2)), name="w")

        def construct(self, x):
            return x * x * self.w

    class WithBprop(Net):
        def bprop(self, x, out, dout):
            return (x + out * dout,)

    net = WithBprop() if name == "bprop" else Net()
    if name == "all of a cell's hooks":
        net.register_forward_hook(lambda cell, inputs, output: output * 2)
        net.register_backward_pre_hook(lambda cell, arriving: (triple(arriving),))
        net.register_backward_pre_hook(lambda cell, arriving: (triple(arriving) + 1,))
    if name in ("register_backward_hook", "all of a cell's hooks"):
        net.register_backward_hook(lambda cell, *sides: (triple(sides[0] + sides[1]),))
    tap = getattr(ms.ops, name)(triple) if name == "InsertGradientOf" else lambda x: x
    gradients = ms.grad(lambda x: tap(net(x * 2)) * 5, 0, [net.w])(ms.Tensor(normal(random, 2)))
    return flattened([shown, gradients])


for way in ("register_backward_hook", "InsertGradientOf", "bprop", "all of a cell's hooks"):
    CASES.add("hook", way, hook_case)
