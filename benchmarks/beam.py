"""A flexible pendulum: a soft rod, 1 m long and 5 mm thick, hinged at one end and released level. It swings for 1.5 s.

The error is the tip's, against `beam.csv`. Exudyn's ANCF cable, with 128 elements and steps of 50 µs, follows that path
within 0.2 mm. Each side has the quickest settings found that reach 1e-3 m.
"""

import json
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
from measure import G, Row, Timing, exudyn_settings, load_exudyn, peak_megabytes, timed

import holonom as hn

END, EVERY = 1.5, 0.01
RADIUS, YOUNG, DENSITY = 0.0025, 1e8, 1100
AREA, SECOND_MOMENT = np.pi * RADIUS**2, np.pi * RADIUS**4 / 4
TIP = ["rod.end.x", "rod.end.y"]


@cache
def reference() -> np.ndarray:
    return np.loadtxt(Path(__file__).with_name("beam.csv"), delimiter=",", skiprows=1)[:, 1:]


def tip_error(path: np.ndarray) -> float:
    return float(np.linalg.norm(path[: len(reference())] - reference(), axis=1).max())


def pendulum(elements: int) -> hn.Model:
    model = hn.Model("flexible pendulum", dimensions=2, gravity=[0, -G])
    material = {"young": YOUNG, "poisson": 0.3, "density": DENSITY, "section": {"type": "circle", "radius": RADIUS}}
    model.add_beam("rod", start=[0, 0], end=[1, 0], elements=elements, **material)
    model.add_joint("pivot", "revolute", between=["ground", "rod.start"], at=[0, 0])
    return model


def holonom(model: hn.Model, dt: float) -> Timing:
    seconds, result = timed(hn.simulate, model, END, every=EVERY, method="generalized-alpha", dt=dt, columns=TIP)
    return Timing(seconds, tip_error(np.column_stack([result[name] for name in TIP])))


def exudyn(elements: int = 8, steps: int = 600) -> Timing:
    library, items = load_exudyn()
    container = library.SystemContainer()
    system = container.AddSystem()
    places = np.linspace(0, 1, elements + 1)
    nodes = [system.AddNode(items.NodePoint2DSlope1(referenceCoordinates=[x, 0, 1, 0])) for x in places]
    cable = {"massPerLength": DENSITY * AREA, "axialStiffness": YOUNG * AREA, "bendingStiffness": YOUNG * SECOND_MOMENT}
    for i in range(elements):
        own = {"nodeNumbers": nodes[i : i + 2], "length": 1 / elements, "useReducedOrderIntegration": 2}
        mass = system.AddMarker(
            items.MarkerBodyMass(bodyNumber=system.AddObject(items.ObjectANCFCable2D(**own, **cable)))
        )
        system.AddLoad(items.LoadMassProportional(markerNumber=mass, loadVector=[0, -G, 0]))
    ground = system.AddMarker(
        items.MarkerNodeCoordinate(nodeNumber=system.AddNode(items.NodePointGround()), coordinate=0)
    )
    for axis in 0, 1:
        root = system.AddMarker(items.MarkerNodeCoordinate(nodeNumber=nodes[0], coordinate=axis))
        system.AddObject(items.ObjectConnectorCoordinate(markerNumbers=[ground, root]))
    position = library.OutputVariableType.Position
    sensor = items.SensorNode(nodeNumber=nodes[-1], writeToFile=False, storeInternal=True, outputVariableType=position)
    tip = system.AddSensor(sensor)
    system.Assemble()
    settings = exudyn_settings(END, steps, "EigenSparse", rho=0.6)
    settings.timeIntegration.adaptiveStep = False
    settings.timeIntegration.newton.relativeTolerance = settings.timeIntegration.newton.absoluteTolerance = 1e-3
    seconds = timed(system.SolveDynamic, settings)[0]
    return Timing(seconds, tip_error(system.GetSensorStoredData(tip)[:, 1:3]))


def rows() -> list[Row]:
    ours = partial(holonom, pendulum(12), EVERY / 6)
    return [Row("Flexible pendulum, tip within 1e-3 m", "Exudyn", 1, ours, exudyn, 1e-3)]


def grow(elements: int, dimensions: int) -> tuple[float, float]:
    """The seconds to load a hanging steel cable of 0.1 m an element and take 100 steps, and the most memory in MB."""
    import time

    start = time.process_time()
    model = hn.Model("cable", dimensions, gravity=[0, -G, 0][:dimensions])
    ends = {"start": [0] * dimensions, "end": [0.1 * elements, 0, 0][:dimensions]}
    steel = {"young": 210e9, "poisson": 0.3, "density": 7850, "section": {"type": "circle", "radius": 0.01}}
    model.add_beam("rod", elements=elements, **ends, **steel)
    model.add_joint("root", "fixed", between=["ground", "rod.start"], at=ends["start"])
    hn.simulate(model, 0.1, every=0.01, dt=1e-3, progress=False)
    return time.process_time() - start, peak_megabytes()


def more() -> str:
    """Each size has a process of its own, which is run twice so that its code is in the cache."""
    lines = ["| Beam, with every column | 1,000 elements | 10,000 elements | Growth |", "| --- " * 4 + "|"]
    for dimensions in 2, 3:
        commands = [[sys.executable, __file__, str(count), str(dimensions)] for count in (1000, 10_000)]
        small, large = ([json.loads(subprocess.check_output(command)) for _ in range(2)][-1] for command in commands)
        for k, (what, unit) in enumerate((("time", "s"), ("memory", "MB"))):
            figures = f"{small[k]:.3g} {unit} | {large[k]:.3g} {unit} | {large[k] / small[k]:.1f}"
            lines.append(f"| {dimensions}D, {what} | {figures} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(json.dumps(grow(int(sys.argv[1]), int(sys.argv[2]))))
