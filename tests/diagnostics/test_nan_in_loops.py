"""Where a NaN in a watched loop is said to come from."""

import pytest
import torch

import labkit as lk
from labkit.widgets.inspector_view import InspectorView

NAN = float("nan")


class Pair(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.enc, self.dec = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)

    def forward(self, x, extra=0.0, mask=None):
        return self.dec(self.enc(x) + extra)


def rows(is_bad=False):
    x = torch.randn(8, 4)
    x[5, 2] = NAN if is_bad else 0
    return x


def watched(losses_of, bad_step=33, on_nan="update", steps=40):
    """`losses_of` yields the losses of a step, and is told whether it is the bad one."""
    torch.manual_seed(0)
    net = Pair()
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    with lk.watch(net, optimizer) as run:
        for step in range(1, steps + 1):
            optimizer.zero_grad()
            loss = sum(losses_of(net, bad_step in (step, "all")))
            if loss.isnan() and on_nan == "break":
                break
            if loss.isnan() and on_nan == "continue":
                continue
            if not (loss.isnan() and on_nan == "log only"):
                loss.backward()
                optimizer.step()
            run.log(loss=loss)
    return run.gradients


def micro_batches(net, is_bad):
    return (net(rows(is_bad and number == 3)).square().mean() for number in (1, 2, 3, 4))


def siamese(net, is_bad):
    yield (net(rows()) - net(rows(is_bad))).square().mean()


def in_two_calls(net, is_bad):
    code = net.enc(rows())
    yield net.dec(code * (NAN if is_bad else 1)).square().mean()


def second_input(net, is_bad):
    yield net(rows(), rows(is_bad), torch.full((8, 8), -torch.inf)).square().mean()


def keyword(net, is_bad):
    yield net(rows(), extra=rows(is_bad)).square().mean()


def label(net, is_bad):
    yield (net(rows()) - rows(is_bad)[:, 2:3]).square().mean()


@pytest.mark.filterwarnings("ignore:Nothing was logged")
@pytest.mark.parametrize("on_nan", ["update", "break", "continue", "log only"])
@pytest.mark.parametrize("bad_step", [1, 33])
@pytest.mark.parametrize(
    ("losses_of", "layer", "words"),
    [
        (micro_batches, "", "(row 5, in call 3 of the step's 4)"),
        (siamese, "", "(row 5, in call 2 of the step's 2)"),
        (in_two_calls, "dec", "The input of dec (Linear) holds NaN"),
        (second_input, "", "(row 5 of input 2)"),
        (keyword, "", "(row 5 of the argument 'extra')"),
    ],
)
def test_the_call_and_the_input_are_named(losses_of, layer, words, bad_step, on_nan):
    inspector = watched(losses_of, bad_step, on_nan)
    (finding,) = inspector.findings
    assert (finding.kind, finding.layer, finding.step) == ("non_finite", layer, bad_step)
    if on_nan == "continue":  # The next step's calls are counted with those.
        words = words.split(" of the step's")[0].rstrip(")")
    assert words in finding.message
    assert bad_step in inspector.frame.step.tolist()


@pytest.mark.parametrize("on_nan", ["update", "break", "log only"])
def test_only_a_loss_whose_outputs_were_seen_to_be_finite_is_blamed(on_nan):
    (finding,) = watched(label, 33, on_nan).findings
    assert "The network's outputs are finite" in finding.message


def test_a_loop_that_skips_every_update_shows_its_finding():
    inspector = watched(siamese, "all", "log only")
    assert str(inspector).startswith("non_finite, from step 1: The input of the network")
    view = InspectorView(inspector._store)
    view.show(inspector.verdict, 0, is_running=False)
    assert (view.state["verdict"], view.state["steps"]) == ("1 fault found", [1])


def test_compiled_steps_are_said_to_be_untraced():
    net = torch.compile(Pair(), backend="eager")
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    with lk.watch(net, optimizer) as run:
        for step in range(1, 9):
            optimizer.zero_grad()
            (loss := net(rows(step == 8)).square().mean()).backward()
            optimizer.step()
            run.log(loss=loss)
    assert ("could not all be traced" in run.findings[0].message, run.findings[0].step) == (True, 8)


def test_a_nan_that_is_logged_before_the_backward_pass_leaves_that_pass_whole():
    net = Pair()
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    with lk.watch(net, optimizer) as run:
        for step in range(1, 5):
            run.log(loss=(loss := sum(label(net, step == 3))))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    assert [(each.kind, each.step) for each in run.findings] == [("non_finite", 3)]
