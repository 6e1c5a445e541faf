"""MindSpore's import paths, and the names that each serves.

A module serves its whole area: `mindspore.nn.optim.adam` has all that `mindspore.nn` has.
"""

import re

from labkit.compat.area import Area

ROOTS = ("mindspore", "mindarmour")


def _without(feature: str, names: str) -> Area:
    return Area(left_out=dict.fromkeys(names.split(), feature))


def _aliases(pairs: str) -> Area:
    return Area(aliases=dict(pair.split("=") for pair in pairs.split()))


_THOR, _SERVERS, _KERNELS = "THOR optimizer", "parameter servers", "compiled custom kernels"
_SLICES, _PIPELINES = "checkpoints of slices (its own are whole)", "pipeline parallelism"

_DTYPE = Area(("compat.served.dtypes", "dtype"))
_CONTEXT = Area(("context", "compat.served.parallel"))
_PARALLEL = Area(("compat.served.parallel",))
_TRAIN = (
    Area(("train", "compat.served.training", "amp", "exporting"))
    + _without(_THOR, "ConvertNetUtils")
    + _without(_SLICES, "build_searched_strategy merge_sliced_parameter")
    + _without(_SLICES, "load_distributed_checkpoint")
)
_COMMON = Area(("", "compat.served.common")) + _DTYPE
_TOP = _COMMON + _TRAIN + _CONTEXT + Area(("compat.served.top",))
_NN = (
    Area(("nn", "compat.served.obsolete_cells", "compat.served.cells"))
    + _aliases("_Loss=LossBase")
    + _without(_THOR, "thor THOR DenseThor Conv2dThor EmbeddingThor")
    + _without(_PIPELINES, "PipelineCell MicroBatchInterleaved")
)
_OPS = (
    Area(("compat.served.operators", "compat.served.fused_operators", "ops"))
    + _aliases(
        """
        TensorAdd=Add GatherV2=Gather Gelu=GeLU FastGelu=FastGeLU Pack=Stack Unpack=Unstack
        tensor_add=add tensor_sub=sub tensor_mul=mul tensor_div=div tensor_pow=pow
        tensor_floordiv=floor_div tensor_mod=floor_mod tensor_exp=exp tensor_expm1=expm1
        tensor_lt=less tensor_le=less_equal tensor_gt=greater tensor_ge=greater_equal
        neg_tensor=neg floordiv=floor_div floormod=floor_mod matrix_determinant=det
        log_matrix_determinant=slogdet DynamicShape=TensorShape pack=stack fills=full_like
        tensor_slice=slice soft_shrink=softshrink
        """
    )
    + _without(_SERVERS, "Push Pull")
    + _without(
        _KERNELS,
        """Custom CustomRegOp TBERegOp AiCPURegOp AkgGpuRegOp AkgAscendRegOp CpuRegOp DataType
        op_info_register custom_info_register ms_kernel ms_hybrid kernel""",
    )
)
_BACKWARD = Area(("ops.autodiff.backward", "ops.nn.convolution")) + _aliases(
    "GeluGrad=GeLUGrad FastGeluGrad=FastGeLUGrad"
)
_DATASET = Area(("dataset", "compat.served.datasets")) + _without(
    "graph datasets", "GraphData Graph InMemoryGraphDataset"
)
_TRANSFORMS = Area(("dataset.transforms",))
_PYTHON_TRANSFORMS = Area(("dataset.transforms._python",), {"ToType": "TypeCast"}) + _TRANSFORMS
_VISION = Area(("dataset.vision",))
_NATIVE_VISION = Area(("dataset.vision._native",)) + _VISION
_PILLOW_VISION = Area(("dataset.vision._pillow",)) + _VISION
_COMPRESSION = Area(("quant",))

# In each entry, a path with braces stands for itself and for each module in them.
_TABLE = {
    "mindspore": _TOP,
    "mindspore.common{api, parameter, tensor, seed, jit_config, sparse_tensor}": _COMMON,
    "mindspore.common.initializer": Area(("common.initializer", "compat.served.initializers")),
    "mindspore.dtype mindspore.common.dtype": _DTYPE,
    "mindspore.context mindspore.dataset.context mindspore.train.serialization.context": _CONTEXT,
    "mindspore.log": Area(("log", "compat.served.logs")),
    "mindspore.numpy": Area(("numpy",)) + _aliases("PINF=inf"),
    "mindspore.mindrecord": Area(("mindrecord",)),
    "mindspore.profiler{profiling}": Area(("train.profiler",)),
    "mindspore.communication{management}": Area(("communication",)),
    "mindspore._checkparam": Area(("compat.served.validator",)),
    "mindspore._extends{utils}": Area(("compat.served.cells",)),
    "mindspore.parallel{_utils, _auto_parallel_context, _cost_model_context}": _PARALLEL,
    "mindspore.amp": Area(("amp",)),
    """mindspore.train{amp, dataset_helper, loss_scale_manager, model, serialization}
    mindspore.train.callback{_callback, _checkpoint, _loss_monitor, _lr_scheduler_callback,
        _summary_collector, _time_monitor}
    mindspore.train.metrics{metric, accuracy, loss, topk} mindspore.train.summary{summary_record}
    mindspore.train.train_thor""": _TRAIN + _COMMON + _CONTEXT,
    """mindspore.nn{cell, dynamic_lr, learning_rate_schedule}
    mindspore.nn.layer{activation, basic, combined, container, conv, embedding, image, lstm, math,
        normalization, padding, pooling, quant, rnns, rnn_cells, transformer}
    mindspore.nn.loss{loss} mindspore.nn.metrics{accuracy, loss, metric, topk}
    mindspore.nn.optim{ada_grad, adam, ftrl, lamb, lars, lazyadam, momentum, optimizer, rmsprop,
        sgd}
    mindspore.nn.wrap{cell_wrapper, grad_reducer, loss_scale}""": _NN,
    """mindspore.ops{C, F, function, functional, op_info_register, primitive}
    mindspore.ops.composite{base, clip_ops}""": _OPS,
    """mindspore.ops.P mindspore.ops.operations{array_ops, comm_ops, debug_ops, image_ops, math_ops,
        nn_ops, other_ops, random_ops, sparse_ops, inner_ops,
        _inner_ops}""": Area(("compat.served.classes",)) + _OPS,
    "mindspore.ops.operations._grad_ops": _BACKWARD,
    "mindspore.dataset{ds} mindspore.dataset.engine{datasets, samplers}": _DATASET,
    "mindspore.dataset.config mindspore.dataset.engine.config": Area(("dataset.config",)),
    "mindspore.dataset.text{transforms, utils}": Area(("dataset.text",)),
    "mindspore.dataset.transforms{transforms, c_transforms}": _TRANSFORMS,
    "mindspore.dataset.transforms.py_transforms": _PYTHON_TRANSFORMS,
    "mindspore.dataset.vision{transforms, utils}": _VISION,
    "mindspore.dataset.transforms.vision{utils}": _VISION,
    """mindspore.dataset.vision.c_transforms
    mindspore.dataset.transforms.vision.c_transforms""": _NATIVE_VISION,
    """mindspore.dataset.vision.py_transforms
    mindspore.dataset.transforms.vision.py_transforms""": _PILLOW_VISION,
    """mindspore.compression{common} mindspore.compression.quant{qat, quant_utils, quantizer}
    mindspore.train.quant{quant}""": _COMPRESSION,
    """mindarmour{privacy, diff_privacy} mindarmour.privacy.diff_privacy mindarmour.utils{logger}
    mindarmour.privacy.evaluation{membership_inference}
    mindarmour.diff_privacy.evaluation{membership_inference}""": Area(("compat.served.armour",)),
}


def _spelled_out(entry: str) -> list[str]:
    paths = []
    for parent, children in re.findall(r"([\w.]+)(?:\{(.*?)\})?", entry, re.DOTALL):
        paths += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", children))]
    return paths


AREAS = {path: area for entry, area in _TABLE.items() for path in _spelled_out(entry)}


def children_of(path: str) -> list[str]:
    """Return the names of the modules directly within one."""
    return [last for parent, _, last in (each.rpartition(".") for each in AREAS) if parent == path]
