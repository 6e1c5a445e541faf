"""MindSpore's import paths, and the names that each serves.

A module serves its whole area: `mindspore.nn.optim.adam` has all that `mindspore.nn` has.
"""

import re

from labkit.compat.area import Area

ROOTS = ("mindspore", "mindarmour")


def _without(feature: str, names: str) -> Area:
    return Area(left_out=dict.fromkeys(names.split(), feature))


def _served(modules: str) -> Area:
    return Area(tuple(f"compat.served.{each}" for each in modules.split()))


def _aliases(pairs: str) -> Area:
    return Area(aliases=dict(pair.split("=") for pair in pairs.split()))


_THOR, _SERVERS, _KERNELS = "THOR optimizer", "parameter servers", "compiled custom kernels"
_SLICES, _PIPELINES = "checkpoints of slices (its own are whole)", "pipeline parallelism"

_DTYPE = Area(("compat.served.dtypes", "dtype"))
_CONTEXT = Area(("context",)) + _served("parallel syntax_levels")
_PARALLEL = Area(("compat.served.parallel",))
_TRAIN = (
    Area(("train", "compat.served.training", "amp", "exporting"))
    + _without(_THOR, "ConvertNetUtils")
    + _without(_SLICES, "build_searched_strategy merge_sliced_parameter")
    + _without(_SLICES, "load_distributed_checkpoint")
)
_COMMON = Area(("",)) + _served("common generators") + _DTYPE
_RUNTIME = _served("runtime.memory runtime.streams runtime.launching")
_TOP = _COMMON + _TRAIN + _CONTEXT + _served("top") + _RUNTIME
_NN = (
    Area(("nn",))
    + _served("obsolete_cells cells mint.in_nn")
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
        tensor_floordiv=floor_divide tensor_mod=floor_mod tensor_exp=exp tensor_expm1=expm1
        tensor_lt=less tensor_le=less_equal tensor_gt=greater tensor_ge=greater_equal
        neg_tensor=neg floordiv=floor_divide floormod=floor_mod matrix_determinant=det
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
_DATASET = (
    Area(("dataset", "compat.served.datasets"))
    + _aliases(
        """
        MapDataset=Dataset RepeatDataset=Dataset ShuffleDataset=Dataset ConcatDataset=Dataset
        ZipDataset=Dataset ProjectDataset=Dataset RenameDataset=Dataset FilterDataset=Dataset
        SkipDataset=Dataset TakeDataset=Dataset SourceDataset=Dataset MappableDataset=Dataset
        PaddedBatchDataset=BatchDataset BuiltinSampler=Sampler
        """
    )
    + _without("graph datasets", "GraphData Graph InMemoryGraphDataset")
    + _without(
        "reader of this dataset",
        """CMUArcticDataset FlickrDataset GTZANDataset IWSLT2016Dataset IWSLT2017Dataset
        KITTIDataset LJSpeechDataset LSUNDataset LibriTTSDataset OBSMindDataset PhotoTourDataset
        RenderedSST2Dataset SBDataset SBUDataset SUN397Dataset SpeechCommandsDataset TedliumDataset
        WIDERFaceDataset YesNoDataset""",
    )
    + _without("callbacks of datasets", "DSCallback WaitedDSCallback")
    + _without("pipelines saved as JSON", "serialize deserialize show compare")
)
_TEXT = (
    Area(("dataset.text",))
    + _without(
        "such tokenizer",
        """JiebaTokenizer JiebaMode SentencePieceTokenizer SentencePieceVocab SentencePieceModel
        SPieceTokenizerLoadType SPieceTokenizerOutType UnicodeScriptTokenizer""",
    )
    + _without("word vectors", "Vectors GloVe FastText CharNGram ToVectors")
)
_TRANSFORMS = Area(("dataset.transforms",))
_PYTHON_TRANSFORMS = Area(("dataset.transforms._python",), {"ToType": "TypeCast"}) + _TRANSFORMS
_VISION = Area(("dataset.vision",)) + _without(
    "such transform",
    """AutoAugment AutoAugmentPolicy Perspective RandomLighting SlicePatches SliceMode DecodeVideo
    VideoDecoder""",
)
_NATIVE_VISION = Area(("dataset.vision._native",)) + _VISION
_PILLOW_VISION = Area(("dataset.vision._pillow",)) + _VISION
_COMPRESSION = Area(("quant",))
_MINT_FUNCTIONS, _MINT_FUNCTIONAL = _served("mint.functions"), _served("mint.functional")
_MINT_NN = _served("mint.layers mint.linear_layers mint.normalization")
_MINT_OPTIM, _MINT_LINALG = _served("mint.optim"), _served("mint.linalg")
_MINT = (
    _MINT_FUNCTIONS
    + _MINT_FUNCTIONAL
    + _MINT_NN
    + _MINT_OPTIM
    + _MINT_LINALG
    + _without(
        "separate parts of SyncBatchNorm",
        "batch_norm_elemt batch_norm_gather_stats_with_counts batch_norm_stats",
    )
    + _aliases("npu_gelu=gelu")
)
_BOOST = _served("boost") + _without(
    "boost levels",
    """AdaSum AutoBoost BoostTrainOneStepCell BoostTrainOneStepWithLossScaleCell DimReduce FreezeOpt
    GradientFreeze GroupLossScaleManager LessBN OptimizerProcess ParameterProcess freeze_cell""",
)
_DISTRIBUTIONS = _served("probability.base probability.continuous probability.discrete") + _without(
    "bijectors", "TransformedDistribution"
)


def _device(kind: str) -> Area:
    questions = f"device_count=_{kind}_device_count is_available=_{kind}_is_available"
    return _served("runtime.device_context") + _aliases(questions)


# In each entry, a path with braces stands for itself and for each module in them.
_TABLE = {
    "mindspore": _TOP,
    "mindspore.common{api, generator, parameter, tensor, seed, jit_config, sparse_tensor}": _COMMON,
    "mindspore.common.initializer": Area(("common.initializer", "compat.served.initializers")),
    "mindspore.dtype mindspore.common.dtype": _DTYPE,
    "mindspore.context mindspore.dataset.context mindspore.train.serialization.context": _CONTEXT,
    "mindspore.log": Area(("log", "compat.served.logs")),
    "mindspore.numpy": Area(("numpy",)) + _served("infinities"),
    "mindspore.mindrecord": Area(("mindrecord", "compat.served.datasets.cifar_records")),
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
    mindspore.ops.function{array_func, clip_func, math_func, nn_func, random_func}
    mindspore.ops.composite{base, clip_ops}""": _OPS,
    """mindspore.ops.P mindspore.ops.operations{array_ops, comm_ops, debug_ops, image_ops, math_ops,
        nn_ops, other_ops, random_ops, sparse_ops, inner_ops,
        _inner_ops}""": Area(("compat.served.classes",)) + _OPS,
    "mindspore.ops.operations._grad_ops": _BACKWARD,
    "mindspore.dataset{ds} mindspore.dataset.engine{datasets, samplers}": _DATASET,
    "mindspore.dataset.config mindspore.dataset.engine.config": Area(("dataset.config",)),
    "mindspore.dataset.text{transforms, utils}": _TEXT,
    "mindspore.dataset.audio{transforms}": _served("datasets.audio"),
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
    "mindspore.mint": _MINT,
    "mindspore.mint.nn": _MINT_NN,
    "mindspore.mint.nn.functional mindspore.mint.functional": _MINT_FUNCTIONAL + _MINT_FUNCTIONS,
    "mindspore.mint.optim": _MINT_OPTIM,
    "mindspore.mint.linalg": _MINT_LINALG,
    "mindspore.mint.special": _MINT_FUNCTIONS + _MINT_FUNCTIONAL,
    "mindspore.experimental mindspore.nn.probability mindspore.device_context": Area(),
    "mindspore.experimental.optim{optimizer}": _served(
        "experimental.optimizer experimental.adam experimental.descent"
    ),
    "mindspore.experimental.optim.lr_scheduler": _served("experimental.schedulers"),
    "mindspore.nn.probability.distribution": _DISTRIBUTIONS,
    "mindspore.boost{grad_accumulation}": _BOOST,
    "mindspore.runtime": _RUNTIME,
    "mindspore.hal": _served("runtime.hardware") + _RUNTIME,
    "mindspore.device_context.cpu{op_tuning}": _device("cpu"),
    "mindspore.device_context.gpu{op_precision, op_tuning}": _device("gpu"),
    "mindspore.device_context.ascend{op_debug, op_precision, op_tuning}": _device("ascend"),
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
