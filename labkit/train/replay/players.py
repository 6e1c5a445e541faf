"""The ways to run a tape: kernel by kernel, compiled, or as one CUDA graph."""

from collections.abc import Callable, Sequence

import torch
from torch import fx

from labkit.core.state import on_device
from labkit.runtime.torch_internals import below_autograd, stop_allocating_to_pool
from labkit.train.replay.tape import Tape, undone

Player = Callable[[Sequence[torch.Tensor]], Sequence[torch.Tensor]]


def kernel_by_kernel(tape: Tape) -> Player:
    forward, held = fx.GraphModule(torch.nn.Module(), tape.graph).forward, tape.held

    def play(inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        # Not no_grad, under which recurrent kernels keep nothing for their backward ones.
        with torch.enable_grad(), below_autograd():
            return forward(*inputs, *held)

    return play


def compiled(tape: Tape) -> Player:
    """Inductor fuses across the forward and backward passes. It draws as torch's kernels do."""
    module = fx.GraphModule(torch.nn.Module(), tape.graph)
    forward = torch.compile(
        module, fullgraph=True, dynamic=False, options={"fallback_random": True}
    )
    held = [tensor.detach() for tensor in tape.held]
    return lambda inputs: forward(*inputs, *held)


def as_cuda_graph(play: Player, tape: Tape, examples: Sequence[torch.Tensor]) -> Player:
    """The graph reads and writes fixed places, so inputs are copied in and results out."""
    places = [example.clone() for example in examples]
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with undone(tape.written):
        stream.wait_stream(torch.cuda.current_stream())
        try:
            # It also leaves the stream, which `torch.cuda.graph` does not if the capture fails.
            with torch.cuda.stream(stream):
                play(places)  # Libraries set up their handles and workspaces for the stream.
                results = _captured(graph, stream, lambda: play(places))
        finally:
            torch.cuda.current_stream().wait_stream(stream)

    def replay(inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        for place, given in zip(places, inputs, strict=True):
            place.copy_(given)
        graph.replay()
        return on_device(results)

    return replay


def _captured(
    graph: torch.cuda.CUDAGraph,
    stream: torch.cuda.Stream,
    work: Callable[[], Sequence[torch.Tensor]],
) -> Sequence[torch.Tensor]:
    pool, mark = torch.cuda.graph_pool_handle(), torch.zeros((), device=stream.device)
    try:
        # Other threads, such as a DataLoader's that pins memory, may go on using CUDA.
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            return work()
    except BaseException:
        stop_allocating_to_pool(stream.device.index, pool)
        # The generator would refuse every later draw. Only a capture that ends well frees it.
        spare = torch.cuda.CUDAGraph()
        spare.capture_begin(capture_error_mode="thread_local")
        mark.add_(1)
        spare.capture_end()
        raise
