"""Replays a function from CUDA graphs. At small batch sizes, kernel launches take longer than the kernels."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from lowlevel_seg.garbage_collection import pause_garbage_collection

GraphComputation = Callable[[], Sequence[Tensor]]
InputSignature = tuple[tuple[torch.Size, torch.dtype], ...]


class GraphedFunction:
    """Calls `function(*inputs)` through one CUDA graph per input signature.

    `function` must not synchronize with the host. The tensors of `module` may change in place, but must not move.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], module: nn.Module) -> None:
        self._function = function
        self._module = module
        self._static_inputs: dict[InputSignature, list[Tensor]] = {}
        self._replays: dict[InputSignature, GraphComputation] = {}

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        """Return the function's outputs, which the next call overwrites."""
        signature = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        if signature not in self._replays:
            self._static_inputs[signature] = [tensor.clone() for tensor in inputs]
            self._capture_all_signatures(signature, inputs[0].device)
        for static_input, tensor in zip(self._static_inputs[signature], inputs, strict=True):
            static_input.copy_(tensor)
        return self._replays[signature]()

    def _capture_all_signatures(self, new_signature: InputSignature, device: torch.device) -> None:
        # The warm-up cannot use the graphs' memory pool. Releasing the pool first keeps the peak at that of one call.
        self._replays = {}
        computations = {key: partial(self._function, *inputs) for key, inputs in self._static_inputs.items()}
        self._warm_up(computations[new_signature], device)
        replays = capture_graphs(list(computations.values()), device)
        self._replays = dict(zip(computations, replays, strict=True))

    def _warm_up(self, computation: GraphComputation, device: torch.device) -> None:
        """Create the cuDNN and cuFFT plans, leaving the RNG and the BatchNorm statistics unchanged."""
        buffers = list(self._module.buffers()) if self._module.training else []
        saved_buffers = [buffer.clone() for buffer in buffers]
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            computation()
        for buffer, saved_buffer in zip(buffers, saved_buffers, strict=True):
            buffer.copy_(saved_buffer)


def capture_graphs(computations: Sequence[GraphComputation], device: torch.device) -> list[GraphComputation]:
    """Capture each computation without running it, in one shared memory pool, and return functions that replay them."""
    # Destroying an unreachable graph during a capture invalidates the capture.
    with pause_garbage_collection(), torch.cuda.device(device):
        pool = torch.cuda.graph_pool_handle()
        stream = torch.cuda.Stream()
        return [_capture_graph(computation, pool, stream) for computation in computations]


def _capture_graph(
    computation: GraphComputation, pool: "torch.cuda._POOL_HANDLE", stream: torch.cuda.Stream
) -> GraphComputation:
    graph = torch.cuda.CUDAGraph()
    # As in torch.compile, this puts cuBLAS's workspace in the graph's own pool, where nothing else can free it.
    torch._C._cuda_clearCublasWorkspaces()
    # thread_local: DataLoader's pin-memory thread and NCCL's watchdog call CUDA during the capture.
    with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
        outputs = computation()
    torch._C._cuda_clearCublasWorkspaces()

    def replay() -> Sequence[Tensor]:
        graph.replay()
        return outputs

    return replay
