"""`live`: a model that runs in the browser, where it can be pulled about."""

import os
import queue
import threading
import time
import warnings
import webbrowser
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from holonom.errors import HolonomError, InputError
from holonom.formats.models import load
from holonom.model.columns import find_column
from holonom.model.model import Model, require_model
from holonom.simulation.arguments import whole_number
from holonom.simulation.settings import method_name, resolve_settings
from holonom.view.geometry import Vector
from holonom.view.messages import Messages
from holonom.view.panel import Panel
from holonom.view.playing import Player
from holonom.view.stage import Stage, aim_camera, fit_windows, start_server, stop_server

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
        self._read, self._file, self._given = read, file, dict(settings)
        self._method: str | None = None  # the one that was chosen in the panel
        self._changed: dict[str, float | str] = {}  # and the parameters
        self._stamp, self._model = self._file_stamp(), read()
        self._player = Player(self._model, settings)
        self._server = server = start_server(address[0], whole_number("port", address[1], 0, 65535), self._model.name)
        self._requests: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self._messages = Messages(server)
        self._panel = Panel(server.gui, lambda *request: self._requests.put(request), forces)
        self._panel.describe(self._model)
        self._stage: Stage | None = None
        self._count, self._playing, self._plotted = 0, True, 0.0
        self._take(self._player, aim=True)
        self._show_choices()
        with self._reporting("run"):
            self._draw(True)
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
            with self._reporting("run"):
                self._tick(passed)
            self._messages.show()

    @contextmanager
    def _reporting(self, cause: str) -> Iterator[None]:
        """A mistake in the model or in a user's function must not end the view. One in the run pauses it."""
        try:
            yield
        except Exception as error:
            text = str(error) if isinstance(error, HolonomError) else f"{type(error).__name__}: {error}"
            self._messages.problems[cause] = text
            if cause == "run":
                self._playing, self._player.hand = False, None

    def _tick(self, passed: float) -> None:
        fit_windows(self._server, self._player.scene)
        asked = self._answer_requests()
        if (stamp := self._file_stamp()) != self._stamp:
            self._stamp, asked = stamp, True
            self._reload()
        if self._playing and self._server.get_clients():
            self._advance(passed)
        elif self._player.hand:
            self._player.pose()
            if self._player.hand is None:  # it was refused
                self._messages.note(self._player.notes)
        elif not asked:
            return
        self._draw((asked or not self._playing) and not self._player.hand)

    def _answer_requests(self) -> bool:
        """A slider sends many values, and only the last of those that wait is worth a new run."""
        requests = [self._requests.get() for _ in range(self._requests.qsize())]
        parameters: dict[str, float | str] = {}
        for what, *values in requests:
            if what == "parameters":
                parameters |= values[0]
            else:
                with self._reporting("run"):
                    getattr(self, f"_on_{what}")(*values)
        if parameters:
            self._choose(self._method, parameters)
        return bool(requests)

    def _advance(self, seconds: float) -> None:
        player, problems = self._player, self._messages.problems
        with self._reporting("run"):
            known = len(player.notes)
            player.advance(seconds * player.natural_speed * float(self._panel.speed.value))
            if len(player.notes) > known:
                self._messages.note(player.notes)
            if player.sim.stopped_by:
                self._playing = False
                stopped = f"The event {player.sim.stopped_by} stopped the run. Play goes on from there."
                self._messages.note([stopped, *player.notes])
            elif "run" not in problems and (trouble := player.watch.trouble()):
                problems["run"] = trouble

    def _draw(self, at_once: bool) -> None:
        player, stage = self._player, self._stage
        assert stage
        player.scene.follows = self._panel.follow.value
        frame = player.look(self._panel.column, self._panel.forces.value)
        with self._server.atomic():
            stage.show(frame)
            stage.show_trails(np.array(player.trails))
        if at_once or time.perf_counter() > self._plotted + _PLOT_EVERY:
            self._plotted = time.perf_counter()
            self._panel.plot(player)

    def _file_stamp(self) -> object:
        try:
            return self._file and (self._file.stat().st_mtime_ns, self._file.stat().st_size)
        except OSError:  # an editor may be replacing it
            return getattr(self, "_stamp", None)

    def _reload(self) -> None:
        with self._reporting("file"):
            with warnings.catch_warnings(action="ignore"):
                model = self._read()
            player = self._new_player(model, self._method)
            self._model, self._changed = model, {}
            self._panel.describe(model)
            self._take(player, aim=True)
            self._show_choices()
            self._messages.clear("file")

    def _choose(self, method: str | None, parameters: Mapping[str, float | str]) -> None:
        """Begin again with these. If they are refused, the old run goes on, and the controls go back to it."""
        is_dragged = bool(parameters) and not any(isinstance(value, str) for value in parameters.values())
        with self._reporting("choice"):
            model = self._model.copy()
            changed = {**self._changed, **parameters}
            for name, value in changed.items():
                model.set(name, value)
            self._take(self._new_player(model, method), aim=False)
            self._method, self._changed = method, changed
        self._show_choices(move_sliders=not is_dragged or "choice" in self._messages.problems)

    def _new_player(self, model: Model, method: str | None) -> Player:
        settings, left_out = _settings_under(method, self._given, model)
        self._messages.note(["Compiling…", *self._player.notes])
        try:
            player = Player(model, settings)
        finally:
            self._messages.note(self._player.notes)
        player.notes[:0] = left_out
        return player

    def _show_choices(self, move_sliders: bool = True) -> None:
        model = self._player.model
        method = self._method or method_name(self._given.get("method") or model.run.method or "auto")
        self._panel.show_choices(method, model.parameter_values(), move_sliders)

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
        self._messages.clear("choice", "run")
        self._messages.note(player.notes)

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
        self._messages.clear("run")
        self._messages.note(self._player.notes)

    def _on_pause(self) -> None:
        self._playing = False

    def _on_step(self) -> None:
        self._playing = False
        self._advance(_FRAME)

    def _on_reset(self) -> None:
        self._player.reset()
        self._messages.clear("choice", "run")
        self._messages.note(self._player.notes)

    def _on_draw(self, _value: object) -> None:
        """Any request is followed by a new frame."""

    def _on_column(self, name: str) -> None:
        with self._reporting("choice"):
            find_column(self._player.model, name)
            self._panel.column = name
            self._messages.clear("choice")

    def _on_method(self, name: str) -> None:
        self._choose(name, {})
        if "file" in self._messages.problems:  # it may have been only the old method that refused the file
            self._reload()


def _settings_under(method: str | None, given: Mapping[str, Any], model: Model) -> tuple[dict[str, Any], list[str]]:
    """The view's first settings as far as another method takes them, and a note on each that it doesn't."""
    if method is None or method == method_name(given.get("method") or model.run.method or "auto"):
        return dict(given), []
    settings: dict[str, Any] = {**given, "method": method, "stabilize": None, "options": {}}
    notes: list[str] = []

    def keep(label: str, **more: Any) -> None:
        try:
            resolve_settings(model, stepwise=True, **settings | more)
        except InputError:
            notes.append(f"{method} doesn't take {label}, so this run is without it.")
        else:
            settings.update(more)

    if stabilize := given.get("stabilize"):
        keep(f"stabilize = {stabilize}", stabilize=stabilize)
    for name, value in (given.get("options") or {}).items():
        keep(f"the option {name}", options=settings["options"] | {name: value})
    return settings, notes
