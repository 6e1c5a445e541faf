"""The names that parameters get from containers and tuples, which checkpoints go by."""

from tests.parity.expressions import BOTH, CURRENT
from tests.parity.table import Table

CASES = Table()


def names(code, arguments, options, ms, random):
    class Net(ms.nn.Cell):
        def construct(self, x):
            return x

    def dense():
        return ms.nn.Dense(1, 1, has_bias=False)

    def block():
        return ms.nn.SequentialCell(dense(), dense())

    def weight(name=None):
        return ms.Parameter(ms.Tensor([1.0]), name)

    scope = {"ms": ms, "nn": ms.nn, "net": Net(), **locals()}
    exec(code, scope)
    found = scope["net"].get_parameters()
    return [sorted(each.name for each in found if each.shape == (1, 1) or "a = ms" in code)]


for code in [
    "net.a = nn.CellList(); net.a.append(dense()); net.a.append(dense())",
    "net.a = nn.CellList(); [net.a.append(block()) for _ in range(3)]",
    "net.a = nn.CellList([dense()]); net.a.extend([block(), dense()])",
    "net.a = nn.CellList([nn.ReLU()]); net.a.append(dense()); net.a.insert(0, dense())",
    "net.a = nn.CellList([block()]); net.a[0] = dense()",
    "net.a = nn.SequentialCell(); net.a.append(dense()); net.a.append(block()); del net.a[0]",
    "inner = Net(); inner.a = nn.CellList(); inner.a.append(dense()); net.inner = inner",
    "c = Net(False); c.a = dense(); c.b = ms.ParameterTuple([c.a.weight]); net.c = c",
    "net.a = dense(); net.step = nn.TrainOneStepCell(net.a, nn.SGD([net.a.weight]))",
    "net.a = dense(); net.optimizer = nn.Adam([net.a.weight])",
]:
    CASES.add("names", code, names, profiles=BOTH)
for code in [
    "net.a = nn.CellDict(); net.a['x'] = dense()",
    "net.a = ms.ParameterTuple([weight(), weight('w'), weight()])",
]:
    CASES.add("names", code, names, profiles=CURRENT)
