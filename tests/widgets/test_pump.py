"""A real kernel still has the private names that the pump uses, and no other module uses them."""

import ast
import re
from importlib.metadata import version
from pathlib import Path

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

import labkit
from labkit.widgets import pump

NAMES = {
    "_shell_channel_to_main": "thread is None or thread.manager._shell_channel_to_main.to_stream",
    "_recv_callback": "callable(stream()._recv_callback)",
    "_recv_copy": "stream()._recv_copy is False",
    "_parent_ident": "kernel._parent_ident['shell']",
    "_msg_callback": "callable(widget.comm._msg_callback)",
}
SET_UP = f"""
import ipywidgets, runpy
kernel, widget = get_ipython().kernel, ipywidgets.Button()
thread = getattr(kernel, "shell_channel_thread", None)
stream = lambda: thread.manager._shell_channel_to_main.to_stream if thread else kernel.shell_stream
find_pump = runpy.run_path({pump.__file__!r})["find_pump"]  # Without waiting for torch.
"""


@pytest.fixture(scope="module")
def error_of():
    """Run code in a kernel of this Python, and return its error, if any."""
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel()
    client = manager.client()

    def run(code):
        reply = client.execute(code, reply=True, stop_on_error=False, timeout=120)["content"]
        return None if reply["status"] == "ok" else f"{reply['ename']}: {reply['evalue']}"

    try:
        client.start_channels()
        client.wait_for_ready(120)
        assert run(SET_UP) is None
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("name", NAMES)
def test_the_kernel_still_has(name, error_of):
    error = error_of(f"assert {NAMES[name]}")
    assert error is None, (
        f"With ipykernel {version('ipykernel')} and pyzmq {version('pyzmq')}, {name} is gone or "
        f"has changed, so Pause and Stop cannot reach a running cell. Mend widgets/pump.py. {error}"
    )


def test_a_pump_is_found_and_polls(error_of):
    assert error_of("find_pump(widget.model_id).poll()") is None


def test_the_table_above_misses_nothing():
    nodes = ast.walk(ast.parse(Path(pump.__file__).read_text("utf-8")))
    attributes = (node for node in nodes if isinstance(node, ast.Attribute))
    foreign = {node.attr for node in attributes if ast.unparse(node.value) != "self"}
    assert {name for name in foreign if name.startswith("_")} == set(NAMES)


def test_no_other_module_reaches_into_the_kernel():
    insides = re.compile("|".join([*NAMES, r"(import|from) (zmq|ipykernel)\b"]))
    sources = Path(labkit.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if insides.search(path.read_text("utf-8"))] == ["pump.py"]
