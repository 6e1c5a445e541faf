"""A real JupyterLab or Notebook 7 on loopback, driven in Chromium, for tests and benchmarks."""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from tools.chromium import find_chromium

TIMEOUT_MS = 60_000
_QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
_SERVER_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
    "--LabApp.extension_manager=readonly",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
_COMMAND = "([name, args]) => { window.jupyterapp.commands.execute(name, args) }"
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


class Notebook:
    """One notebook, open in a page."""

    def __init__(self, page: Page, path: Path) -> None:
        self.page = page
        self.path = path
        self._wait_until_open()

    def command(self, name: str, **arguments: object) -> None:
        """Start a JupyterLab command, without waiting for it."""
        self.page.evaluate(_COMMAND, [name, arguments])

    def wait_until_idle(self) -> None:
        """A kernel drops a cell that arrives while it is still reporting an error."""
        self._wait_for("kernel?.status === 'idle'")

    def run_all(self) -> None:
        self.wait_until_idle()
        self.command("notebook:run-all-cells")

    def run_cell(self, index: int) -> None:
        self.page.evaluate(f"window.jupyterapp.shell.currentWidget.content.activeCellIndex={index}")
        self.command("notebook:run-cell")

    def output(self, index: int) -> Locator:
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-OutputArea")

    def save(self) -> nbformat.NotebookNode:
        self.page.evaluate("window.jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reload(self) -> None:
        self.page.reload()
        self._wait_until_open()

    def add_cell(self, source: str) -> None:
        """Append a code cell, without saving it."""
        model = "window.jupyterapp.shell.currentWidget.model.sharedModel"
        self.page.evaluate(
            f"source => {{ {model}.addCell({{cell_type: 'code', source}}) }}", source
        )

    @contextmanager
    def narrowed(self, pixels: int) -> Iterator[None]:
        """Give the outputs a column of that width."""
        rule = f"display: block !important; width: {pixels}px !important; flex: none !important"
        style = self.page.add_style_tag(content=f".jp-OutputArea-output {{ {rule} }}")
        try:
            yield
        finally:
            style.evaluate("style => style.remove()")

    def shut_down_kernel(self) -> None:
        self.page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")

    def close(self) -> None:
        """Close it unsaved."""
        self.page.evaluate("window.jupyterapp.shell.currentWidget.dispose()")
        expect(self.page.locator(".jp-Notebook")).to_have_count(0)

    def use_theme(self, name: str) -> None:
        self.command("apputils:change-theme", theme=name)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", name)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def _wait_until_open(self) -> None:
        self._wait_for("kernel")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def _wait_for(self, condition: str) -> None:
        session = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session"
        self.page.wait_for_function(f"{session}?.{condition}")


class Lab:
    """One server has the pages of both front ends, "lab" and "notebook"."""

    def __init__(
        self, browser: Browser, url: str, token: str, folder: Path, front_end: str
    ) -> None:
        self.browser, self._url, self._token, self._folder = browser, url, token, folder
        self._front_end = front_end
        self._page: Page | None = None
        self._is_page_clean = False

    @contextmanager
    def notebook(self, *cells: str, front_end: str | None = None) -> Iterator[Notebook]:
        """Open a new notebook of code cells, with a kernel of its own."""
        path = self._folder / f"{secrets.token_hex(4)}.ipynb"
        content = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(cell.strip()) for cell in cells],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        )
        nbformat.write(content, path)
        if (front_end or self._front_end) == "notebook":  # It has a page for each notebook.
            page = self._new_page(f"notebooks/{path.name}")
            with page.context:
                notebook = Notebook(page, path)
                try:
                    yield notebook
                finally:
                    notebook.shut_down_kernel()
            return
        notebook = Notebook(self._lab_showing(path.name), path)
        try:
            yield notebook
        finally:
            notebook.shut_down_kernel()
        notebook.close()
        self._is_page_clean = True

    def _lab_showing(self, file_name: str) -> Page:
        """Use the last page again, since JupyterLab takes seconds to load; not after a failure."""
        was_clean, self._is_page_clean = self._is_page_clean, False
        if self._page and was_clean:
            self._page.mouse.move(0, 0)
            self._page.evaluate(_COMMAND, ["docmanager:open", {"path": file_name}])
            return self._page
        if self._page:
            self._page.context.close()
        self._page = self._new_page(f"lab/workspaces/{secrets.token_hex(4)}/tree/{file_name}")
        return self._page

    def _new_page(self, address: str) -> Page:
        context = self.browser.new_context(viewport={"width": 1300, "height": 1500})
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{self._url}{address}?token={self._token}")
        return page


@contextmanager
def running_lab(folder: Path, front_end: str = "lab") -> Iterator[Lab]:
    """Serve a folder, with no settings of the user's, and start a browser."""
    home, token = folder / ".jupyter", secrets.token_hex(16)
    for plugin, values in _SETTINGS.items():
        path = home / "settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(home),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        "IPYTHONDIR": str(home / "ipython"),
    }
    expect.set_options(timeout=TIMEOUT_MS)
    with (home / "server.log").open("w") as log, sync_playwright() as playwright:
        command = [sys.executable, "-m", "jupyterlab", *_SERVER_OPTIONS]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            url = _wait_for_url(server, home)
            launch = playwright.chromium.launch
            with launch(executable_path=find_chromium(), args=_QUIET_CHROMIUM) as browser:
                yield Lab(browser, url, token, folder, front_end)
        finally:
            server.terminate()
            server.wait()


def _wait_for_url(server: subprocess.Popen, home: Path) -> str:
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
        if "is running at" in (home / "server.log").read_text():
            return json.loads((home / f"runtime/jpserver-{server.pid}.json").read_text())["url"]
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'server.log').read_text()}")
