"""Trying the live controls for real: train in a new kernel, and press Stop as a page would."""

import queue
import subprocess
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

_VIEW = "application/vnd.jupyter.widget-view+json"
_SILENT_SECONDS = 120
_CELL = """
import time, numpy as np, labkit as lk
net = lk.nn.Dense(1, 1)
model = lk.Model(net, lk.nn.MSELoss(), lk.nn.SGD(net.trainable_params()))
slow = lk.train.LambdaCallback(on_train_step_end=lambda context: time.sleep(0.1))
model.train(50, (np.ones((1, 1)), np.ones((1, 1))), callbacks=[slow])
print("stopped" if len(model.history) < 50 else "finished")
"""


def stop_arrives() -> bool:
    # With no folders to search, the only kernel is this interpreter's.
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(_SILENT_SECONDS)
        client.execute(_CELL, store_history=False)
        return _press_stop(client)
    except queue.Empty:
        raise TimeoutError("The kernel does not answer.") from None
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def _press_stop(client: Any) -> bool:
    while True:
        message = client.get_iopub_msg(timeout=_SILENT_SECONDS)
        match message["msg_type"], message["content"]:
            case "display_data", {"data": data} if _VIEW in data:
                stop = {"method": "custom", "content": {"stop": True}}
                content = {"comm_id": data[_VIEW]["model_id"], "data": stop}
                client.shell_channel.send(client.session.msg("comm_msg", content))
            case "stream", {"name": "stdout", "text": text} if text.strip():
                return text.strip() == "stopped"
            case "error", {"ename": kind, "evalue": text}:
                raise RuntimeError(f"Training in a kernel fails with {kind}: {text}")
