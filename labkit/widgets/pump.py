"""Receiving a widget's messages while a cell is running.

A kernel reads no message until its cell ends. Between steps, the pump reads ahead: it handles what
is meant for labkit's live widgets, and passes the rest on to wait as it would have. Every private
name of ipykernel and pyzmq that labkit uses is in this file.
"""

import threading
from typing import Any

_CONTROL_TARGET = "jupyter.widget.control"  # A reloaded page asks it for every widget's state.
# If a step makes that answer late, the page lists the comms of this target, and asks each in turn.
_WIDGET_TARGET, _STATE_REQUEST = "jupyter.widget", {"method": "request_state"}
# Any pump serves all of these: a message that it passed on would wait until the cell ends.
_served: set[str] = set()


def serve_always(comm_id: str) -> None:
    """Let a widget that is no part of a run be answered during any."""
    _served.add(comm_id)


class Pump:
    def __init__(self, kernel: Any, stream: Any, replies: Any, comm_id: str) -> None:
        self._kernel = kernel
        self._stream, self._replies = stream, replies
        self._comm_id = comm_id
        _served.add(comm_id)

    def close(self) -> None:
        _served.discard(self._comm_id)

    def poll(self) -> None:
        """Handle the messages that have arrived, without waiting for any."""
        import zmq

        stream = self._stream
        queue_it = stream._recv_callback
        stream._recv_callback = lambda frames: None if self._handled(frames) else queue_it(frames)
        try:
            stream.flush(zmq.POLLIN)
        finally:
            stream._recv_callback = queue_it

    def _handled(self, frames: list[Any]) -> bool:
        session, comms = self._kernel.session, self._kernel.comm_manager
        try:
            identities, parts = session.feed_identities(frames, copy=False)
            kind = session.unpack(parts[1].bytes)["msg_type"]
            content = session.unpack(parts[4].bytes) if kind.startswith("comm_") else {}
        except (ValueError, KeyError, IndexError):  # Malformed: the kernel will report it.
            return False
        # Verifying a signature uses it up, so that is done only for messages that stay here.
        if kind == "comm_open" and content.get("target_name") == _CONTROL_TARGET:
            comms.comm_open(self._stream, identities, session.deserialize(parts, copy=False))
            return True
        if kind == "comm_info_request" and content.get("target_name") == _WIDGET_TARGET:
            self._list_widgets(identities, session.deserialize(parts, copy=False))
            return True
        comm = comms.comms.get(content.get("comm_id")) if kind == "comm_msg" else None
        if comm and comm.target_name == _WIDGET_TARGET and content.get("data") == _STATE_REQUEST:
            self._send_state(comm, identities, session.deserialize(parts, copy=False))
            return True
        if comm is None or not (comm.comm_id in _served or comm.target_name == _CONTROL_TARGET):
            return False
        # Not comm.handle_msg, whose post_execute event would flush the user's open figures.
        comm._msg_callback(session.deserialize(parts, copy=False))
        return True

    def _list_widgets(self, identities: list[bytes], request: dict[str, Any]) -> None:
        kernel = self._kernel
        comms = {
            name: {"target_name": _WIDGET_TARGET}
            for name, comm in list(kernel.comm_manager.comms.items())
            if comm.target_name == _WIDGET_TARGET
        }
        reply = {"status": "ok", "comms": comms}
        kernel.session.send(self._replies, "comm_info_reply", reply, request, identities)
        # A request counts as answered only with "idle". The cell is still running, though.
        for state, parent in (("idle", request), ("busy", kernel.get_parent("shell"))):
            kernel.session.send(kernel.iopub_socket, "status", {"execution_state": state}, parent)

    def _send_state(self, comm: Any, identities: list[bytes], request: dict[str, Any]) -> None:
        """The page takes only an answer that names its request as the parent."""
        kernel = self._kernel
        running = kernel._parent_ident["shell"], kernel.get_parent("shell")
        kernel.set_parent(identities, request)
        try:
            comm._msg_callback(request)
        finally:
            kernel.set_parent(*running)


def find_pump(comm_id: str) -> Pump | None:
    """Return a pump for a widget's comm, or None on a kernel whose insides are not as expected."""
    from IPython.core.getipython import get_ipython

    if threading.current_thread() is not threading.main_thread():
        return None
    shell: Any = get_ipython()
    try:
        kernel = shell.kernel
        if thread := getattr(kernel, "shell_channel_thread", None):  # ipykernel 7
            stream = thread.manager._shell_channel_to_main.to_stream
            replies = thread.manager.get_subshell_to_shell_channel_socket(None)
        else:
            stream = replies = kernel.shell_stream
        is_usable = (
            callable(stream._recv_callback)
            and not stream._recv_copy
            and "shell" in kernel._parent_ident
            and callable(kernel.comm_manager.comms[comm_id]._msg_callback)
        )
    except (AttributeError, KeyError):
        return None
    return Pump(kernel, stream, replies, comm_id) if is_usable else None
