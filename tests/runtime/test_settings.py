import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import context, nn
from labkit.runtime.dtypes import as_dtype


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_one_bad_option_applies_none():
    with pytest.raises(ValueError, match=r"'device_target' must be one of .* Did you mean 'GPU'"):
        context.set_context(mode=context.GRAPH_MODE, device_target="gpu")
    assert context.get_context("mode") == context.PYNATIVE_MODE


def test_unknown_setting_is_refused_with_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'device_target'"):
        context.set_context(device_taget="CPU")


@pytest.mark.cpu
def test_device_id_of_none_is_unset():
    context.set_context(device_id=None)
    assert context.get_context("device_id") == 0


@pytest.mark.cpu
def test_a_missing_gpu_warns_once_and_the_target_reads_as_set():
    result = run_python(
        "import warnings, labkit as lk\n"
        "warnings.simplefilter('always')\n"
        "lk.set_context(device_target='GPU'); lk.set_context(device_target='Ascend', device_id=3)\n"
        "print(lk.get_context('device_target'), lk.Tensor(1).astorch().device)"
    )
    assert result.stdout == "Ascend cpu\n"
    assert result.stderr.count("No GPU is available") == 1


def test_the_environment_picks_the_device_but_a_cpu_target_is_obeyed():
    where = "print(lk.nn.Dense(1, 1).weight.astorch().device)\n"
    code = f"import labkit as lk\n{where}lk.set_context(device_target='CPU')\n{where}"
    assert run_python(code, LABKIT_DEVICE="meta").stdout == "meta\ncpu\n"
    assert "LABKIT_DEVICE must name a device" in run_python(code, LABKIT_DEVICE="tpu").stderr


def test_import_loads_no_heavy_library():
    heavy = "{'pandas', 'matplotlib', 'sklearn', 'cv2', 'onnx', 'ipywidgets', 'IPython', 'pooch'}"
    heavy = f"({heavy} | {{'scipy', 'PIL', 'google.protobuf', 'safetensors'}})"
    assert run_python(f"import sys, labkit; print({heavy} & set(sys.modules))").stdout == "set()\n"


def test_a_seed_repeats_weights_and_dropout():
    def draw(seed):
        lk.set_seed(seed)
        return nn.Dropout().set_train()(nn.Dense(8, 8).weight * 1).tolist()

    assert draw(3) == draw(3) != draw(4)


@pytest.mark.parametrize(("seed", "error"), [(-1, ValueError), (1.0, TypeError), (True, TypeError)])
def test_bad_seed(seed, error):
    with pytest.raises(error, match="set_seed: 'seed' must be"):
        lk.set_seed(seed)


@pytest.mark.parametrize("spelling", [lk.float32, torch.float32, np.float32, "float32", float])
def test_dtype_spellings(spelling):
    assert as_dtype(spelling) is lk.float32


def test_dtypes_are_singletons_and_others_are_refused():
    assert pickle.loads(pickle.dumps(lk.bool_)) is lk.bool_
    with pytest.raises(TypeError, match=r"'dtype' must be a dtype .* but got 'flaot'"):
        lk.Tensor(1, "flaot")


@pytest.mark.parametrize(
    "key",
    [
        "save_graphs",
        "enable_graph_kernel",
        "enable_hccl",
        "enable_task_sink",
        "enable_loop_sink",
        "enable_ir_fusion",
        "enable_dynamic_memory",
        "enable_auto_mixed_precision",
    ],
)
def test_settings_of_mindspores_compiler_are_only_stored(key):
    for value in (True, False):
        lk.set_context(**{key: value}, enable_profiling=False)
        assert lk.get_context(key) is value
    with pytest.raises(NotImplementedError, match="enable_profiling"):
        lk.set_context(enable_profiling=True)
