"""`live`: a model that runs in the browser, where it can be pulled about."""

import os
import queue
import threading
import time
import warnings
import webbrowser
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from holonom.errors import HolonomError, InputError
from holonom.formats.models import load
from holonom.model.columns import default_columns
from holonom.model.model import Model, require_model
from holonom.simulation.arguments import whole_number
from holonom.simulation.settings import method_name
from holonom.view.geometry import Vector
from holonom.view.panel import Panel
from holonom.view.playing import Player
from holonom.view.stage import Stage, aim_camera, start_server, stop_server

_FRAME = 1 / 30
_PLOT_EVERY = 0.15
_SETTINGS = ("method", "stabilize", "dt", "tol", "options", "coordinates")


def live(
    model: Model | str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    browser: bool = True,
    forces: bool = False,
    **settings: Any,
) -> "LiveView":
    """Serve a model, or a file that is read again whenever it is saved. The settings are those of a `Simulator`.

    It runs in the background until `close()`. In a script, call `wait()` to keep it open until Ctrl-C.
    """
    if isinstance(model, Model):
        return LiveView(model.copy, None, (host, port), browser, forces, settings)
    if not isinstance(model, str | os.PathLike):
        require_model(model)
    return LiveView(lambda: load(model), Path(model), (host, port), browser, forces, settings)


class LiveView:
    """One thread owns the simulator. The controls only send it requests."""

    def __init__(
        self,
        read: Callable[[], Model],
        file: Path | None,
        address: tuple[str, int],
        browser: bool,
        forces: bool,
        settings: Mapping[str, Any],
    ) -> None:
        for key in settings.keys() - _SETTINGS:
            raise InputError(f'The live view has no setting "{key}". It takes: {", ".join(_SETTINGS)}.')
        self._read, self._file, self._settings, self._changed = read, file, dict(settings), dict[str, float]()
        self._stamp, self._model = self._file_stamp(), read()
        self._player = Player(self._model, settings)
        self._server = server = start_server(address[0], whole_number("port", address[1], 0, 65535), self._model.name)
        self._requests: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        method = settings.get("method") or self._model.run.method or "auto"
        self._panel = Panel(
            server.gui,
            lambda *request: self._requests.put(request),
            method_name(method),
            forces,
        )
        self._panel.describe(self._model)
        self._stage: Stage | None = None
        self._count, self._playing, self._plotted = 0, True, 0.0
        self._column = self._panel.column.value
        self._take(self._player, aim=True)
        self._closing, self._thread = (
            threading.Event(),
            threading.Thread(target=self._loop, name="holonom view", daemon=True),
        )
        self._thread.start()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0])
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{server.get_port()}"
        if browser:
            threading.Thread(target=webbrowser.open, args=(self.url,), daemon=True).start()

    def wait(self) -> None:
        """Until Ctrl-C."""
        try:
            while not self._closing.wait(0.2):
                pass
        except KeyboardInterrupt:
            self.close()

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            self._thread.join(5)
            stop_server(self._server)

    def __enter__(self) -> "LiveView":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<LiveView of {self._model.name} at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<iframe src="{self.url}" style="width:100%;height:600px;border:0"></iframe>'

    def _loop(self) -> None:
        began = time.perf_counter()
        while not self._closing.wait(max(0.002, began + _FRAME - time.perf_counter())):
            passed, began = min(time.perf_counter() - began, 3 * _FRAME), time.perf_counter()
            try:
                self._tick(passed)
            except Exception as error:  # a mistake in the model or in a user's function must not end the view
                self._playing, self._player.hand = self._playing and isinstance(error, InputError), None
                self._panel.say(
                    [str(error) if isinstance(error, HolonomError) else f"{type(error).__name__}: {error}"], True
                )

    def _tick(self, passed: float) -> None:
        requests = [self._requests.get() for _ in range(self._requests.qsize())]
        for what, *values in requests:
            getattr(self, f"_on_{what}")(*values)
        if (stamp := self._file_stamp()) != self._stamp:
            self._stamp = stamp
            self._reload()
        elif any(what in ("parameter", "method") for what, *_ in requests):
            self._rebuild()
        player = self._player
        if self._playing and self._server.get_clients():
            self._advance(passed)
        elif player.hand:
            player.pose()
        elif not requests:
            return
        self._draw(bool(requests) and not player.hand)

    def _advance(self, seconds: float) -> None:
        player = self._player
        player.advance(seconds * player.natural_speed * float(self._panel.speed.value))
        if player.sim.stopped_by:
            self._playing = False
            self._panel.say([f"The event {player.sim.stopped_by} stopped the run. Play goes on from there."])

    def _draw(self, at_once: bool) -> None:
        player, stage = self._player, self._stage
        assert stage
        player.scene.follows = self._panel.follow.value
        frame = player.look(self._column, self._panel.forces.value)
        with self._server.atomic():
            stage.show(frame)
            stage.show_trails(np.array(player.trails))
        if at_once or time.perf_counter() > self._plotted + _PLOT_EVERY:
            self._plotted = time.perf_counter()
            self._panel.plot(player, self._column)

    def _file_stamp(self) -> object:
        try:
            return self._file and (self._file.stat().st_mtime_ns, self._file.stat().st_size)
        except OSError:  # an editor may be replacing it
            return getattr(self, "_stamp", None)

    def _reload(self) -> None:
        with warnings.catch_warnings(action="ignore"):
            model = self._read()
        player = Player(model, self._settings)
        self._model, self._changed = model, {}
        self._panel.describe(model)
        self._column = self._panel.column.value
        self._take(player, aim=True)

    def _rebuild(self) -> None:
        model = self._model.copy()
        for name, value in self._changed.items():
            model.set(name, value)
        self._panel.say(["Compiling…"])
        self._take(Player(model, self._settings), aim=False)

    def _take(self, player: Player, aim: bool) -> None:
        old, before, self._count = self._stage, self._player.scene, self._count + 1
        if not aim and 0.5 < player.scene.radius / before.radius < 1.15:
            # With the old framing it shows that the mechanism has changed its size.
            player.scene.camera, player.scene.radius = before.camera, before.radius
        self._player = player
        self._stage = Stage(self._server, player.scene, f"/{self._count}", on_drag=self._dragged)
        if aim:
            self._panel.follow.value = player.scene.follows
            aim_camera(self._server, player.scene)
        if old:
            old.remove()
        self._panel.say(player.notes)
        self._draw(True)

    def _dragged(self, event: Any, nodes: np.ndarray) -> None:
        self._requests.put(("drag", event.phase, nodes, event.start_position, event.end_position))

    def _on_drag(self, phase: str, nodes: np.ndarray, grabbed: Vector, pointer: Vector) -> None:
        player, stage = self._player, self._stage
        assert stage
        if phase == "start":
            player.grab(nodes, stage.to_world(grabbed))
        if player.hand:
            player.hand.target = stage.to_world(pointer)
        if phase == "end":
            player.hand = None

    def _on_play(self) -> None:
        self._playing = True

    def _on_pause(self) -> None:
        self._playing = False

    def _on_step(self) -> None:
        self._playing = False
        self._advance(_FRAME)

    def _on_reset(self) -> None:
        self._player.reset()
        self._panel.say(self._player.notes)

    def _on_draw(self, _value: object) -> None:
        """Any request is followed by a new frame."""

    def _on_column(self, name: str) -> None:
        if name in default_columns(self._player.model):
            self._column = name
            for row in self._player.rows:
                row[-1] = np.nan

    def _on_parameter(self, name: str, value: float) -> None:
        self._changed[name] = value

    def _on_method(self, name: str) -> None:
        kept = {key: value for key, value in self._settings.items() if key in ("dt", "tol")}
        self._settings = kept | {"method": name}
