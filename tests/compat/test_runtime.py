"""`hal`, `runtime` and `device_context`."""

import time

import pytest


@pytest.mark.cpu
def test_a_cpu_answers_as_in_mindspore(ms):
    from mindspore import device_context, hal, runtime

    assert (hal.device_count(), hal.get_device_name(0)) == (1, "CPU")
    assert hal.is_available("CPU")
    assert device_context.cpu.device_count() == 1
    assert not device_context.ascend.is_available()
    assert runtime.max_memory_allocated() == runtime.memory_stats()["max_reserved_memory"] == 0


def test_settings_are_checked_and_stored(ms):
    ms.runtime.set_memory(max_size="28GB")
    ms.device_context.ascend.op_precision.precision_mode(mode="force_fp32")
    ms.device_context.ascend.op_precision.conv_allow_hf32(True)
    assert ms.get_context("max_device_memory") == "28GB"
    assert ms.get_context("ascend_config") == {
        "precision_mode": "force_fp32",
        "conv_allow_hf32": True,
    }
    with pytest.raises(TypeError, match="matmul_allow_tf32"):
        ms.device_context.gpu.op_precision.matmul_allow_tf32("yes")


@pytest.mark.cpu
def test_events_time_the_work_between_them(ms, monkeypatch):
    start, end, stream = ms.runtime.Event(True), ms.runtime.Event(True), ms.runtime.Stream()
    with pytest.raises(RuntimeError, match="record"):
        start.elapsed_time(end)
    with ms.runtime.StreamCtx(stream), monkeypatch.context() as patch:
        assert ms.runtime.current_stream() is stream
        patch.setattr(time, "perf_counter", iter([1.0, 1.25]).__next__)
        start.record()
        stream.record_event(end)
    assert ms.runtime.current_stream() is ms.runtime.default_stream()
    assert end.query()
    assert start.elapsed_time(end) == 250
