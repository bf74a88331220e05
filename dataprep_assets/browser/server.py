"""Serving the browser: by itself, or in a thread beside Dagster's UI."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import uvicorn

from dataprep_assets.browser.address import HOST, default_port
from dataprep_assets.browser.app import create_app
from dataprep_assets.browser.loaded_runs import Workspace
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.model import Recipe


class PortTaken(RecipeError):
    pass


@contextmanager
def serving(
    recipe: Recipe, port: int, *, warm: bool = False
) -> Iterator[tuple[str, threading.Thread]]:
    """Yields the address, at which requests are accepted from now on. Port 0 is any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise PortTaken(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. If this recipe's "
            f"browser is running already, it is at http://{HOST}:{port}/"
        ) from None
    # No access log: a URL holds what was searched for.
    config = uvicorn.Config(
        create_app(workspace := Workspace(recipe)),
        log_config=None,
        access_log=False,
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="browser", daemon=True)
    with listener:
        address = f"http://{HOST}:{listener.getsockname()[1]}/"
        if warm:
            workspace.warm_up()
        thread.start()
        try:
            yield address, thread
        finally:
            server.should_exit = True
            thread.join()


def serve(recipe: Recipe, port: int | None, say: Callable[[str], None]) -> None:
    """Returns on SIGINT, SIGTERM or SIGHUP."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        serving(recipe.base, port or default_port(recipe), warm=True) as (at, thread),
    ):
        say(f"Ready at {at}{recipe.variant and f'?variant={recipe.variant}'}")
        # Not `join`: once interrupted, it takes the thread for ended.
        while thread.is_alive():
            time.sleep(0.5)
        raise DataprepError("The browser's server stopped.")


@contextmanager
def serving_beside(recipe: Recipe, say: Callable[[str], None]) -> Iterator[None]:
    """For `dataprep ui`, which goes on even if another process has the browser's port."""
    with ExitStack() as stack:
        try:
            address, _ = stack.enter_context(serving(recipe, default_port(recipe)))
            say(f"Browse the rows at {address}")
        except PortTaken as error:
            say(f"The data browser was not started. {error}")
        yield
