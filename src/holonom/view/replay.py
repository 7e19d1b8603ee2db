"""One page that plays a motion, with no network and no Python."""

import html
import re
from collections.abc import Sequence

import numpy as np

from holonom.view.films import FRAMES_PER_SECOND, layout_of
from holonom.view.motion import Motion
from holonom.view.scene import Scene
from holonom.view.stage import SIZE, Stage, aim_camera, panel_offsets, start_server, stop_server

_CAPTION = "position:fixed;top:10px;right:14px;z-index:9;font:15px sans-serif;color:#333;pointer-events:none"


def replay_page(scene: Scene, motions: Sequence[Motion], caption: str) -> str:
    """Viser records through a server, which lives on the loopback for just this long."""
    server, (columns, rows) = start_server("127.0.0.1", 0, "replay"), layout_of(len(motions))
    try:
        aim_camera(server, scene, columns, rows)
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
    return f'{head}<div style="{_CAPTION}">{text}</div>{end}{rest}'
