"""One page that plays a motion, with no network and no Python."""

import html
import json
import math
import re
from collections.abc import Sequence

import numpy as np

from holonom.view.films import FRAMES_PER_SECOND, layout_of
from holonom.view.motion import Motion
from holonom.view.scene import Scene
from holonom.view.stage import SIZE, Stage, aim_camera, panel_offsets, start_server, stop_server

_CAPTION = "position:fixed;top:10px;right:14px;z-index:9;font:15px sans-serif;text-align:right;pointer-events:none"
# A recording can't change its camera, so in a narrow window the picture keeps its shape and takes less of the height.
_SHAPE = """<style>
#root {{ max-height: calc(100vw / {aspect:.4g} + 42px); position: relative; top: 50%; transform: translateY(-50%) }}
</style>"""
# The player's bar counts the seconds of playing. This turns its position into the time of the frame that is shown.
_CLOCK = """<div id="clock" style="font-variant-numeric:tabular-nums"></div><script>
const clockTimes = {times};
setInterval(() => {{
  const played = Number(document.querySelector("[role=slider]")?.getAttribute("aria-valuenow") ?? 0);
  const frame = Math.min(Math.floor(played * {rate} + 1e-6), clockTimes.length - 1);
  document.getElementById("clock").textContent = `t = ${{clockTimes[frame]}} s`;
}}, 500 / {rate});
</script>"""


def replay_page(scene: Scene, motions: Sequence[Motion], caption: str, clock: bool) -> str:
    """With `clock` it shows the simulated time. Viser records through a server, which lives for just this long."""
    server, (columns, rows) = start_server("127.0.0.1", 0, "replay"), layout_of(len(motions))
    try:
        aspect = aim_camera(server, scene, columns, rows)
        offsets = panel_offsets(scene, len(motions), columns)
        stages = [Stage(server, scene, f"/{k}", offset) for k, offset in enumerate(offsets)]
        top = scene.camera.axes[1] * scene.camera.half[1] * SIZE / scene.radius
        for k, (stage, motion) in enumerate(zip(stages, motions, strict=True)):
            stage.show(motion.frames[0])
            stage.show_trails(np.array([scene.traces(frame) for frame in motion.frames]))
            if motion.label:
                server.scene.add_label(f"/label{k}", motion.label, position=offsets[k] + top, anchor="bottom-center")
        recorder = server.get_scene_serializer()
        for index in range(max(len(motion.frames) for motion in motions)):
            for stage, motion in zip(stages, motions, strict=True):
                stage.show(motion.frames[min(index, len(motion.frames) - 1)])
                stage.follow()
            recorder.insert_sleep(1 / FRAMES_PER_SECOND)
        page = recorder.as_html()
    finally:
        stop_server(server)
    text = html.escape(caption)
    page = re.sub(r"<title>.*?</title>", lambda _: f"<title>{text}</title>", page, count=1)
    head, end, rest = page.rpartition("</body>")
    below = _clock(max((motion.times for motion in motions), key=len)) if clock else ""
    return f'{head}{_SHAPE.format(aspect=aspect)}<div style="{_CAPTION}">{text}{below}</div>{end}{rest}'


def _clock(times: np.ndarray) -> str:
    """With enough decimals to tell one frame from the next."""
    digits = max(0, -math.floor(math.log10(times[-1] / max(len(times) - 1, 1) or 1)))
    return _CLOCK.format(times=json.dumps([f"{t:.{digits}f}" for t in times]), rate=FRAMES_PER_SECOND)
