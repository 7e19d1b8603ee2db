"""The IFToMM double four-bar for 10 s, with a row each 0.01 s. The error is the largest of the first crank's tip."""

from functools import cache, partial

import numpy as np
from measure import G, Row, Timing, exudyn_settings, load_exudyn, timed, words

import holonom as hn


@cache
def reference() -> np.ndarray:
    """The linkage stays made of parallelograms, so 3 θ'' = −3.5 g cos θ."""
    from scipy.integrate import solve_ivp

    def rate(_t: float, y: np.ndarray) -> list[float]:
        return [y[1], -3.5 * G / 3 * np.cos(y[0])]

    angle = solve_ivp(rate, (0, 10), [np.pi / 2, -1], "DOP853", np.linspace(0, 10, 1001), rtol=3e-14, atol=1e-14).y[0]
    return np.c_[np.cos(angle), np.sin(angle)]


def tip_error(tip: np.ndarray) -> float:
    return float(np.linalg.norm(tip - reference(), axis=1).max())


def holonom(model: hn.Model, tol: float) -> Timing:
    seconds, result = timed(hn.simulate, model, every=0.01, tol=tol, columns=["B0.x", "B0.y"])
    return Timing(seconds, tip_error(np.c_[result["B0.x"], result["B0.y"]]))


def mujoco(substeps: int = 3) -> Timing:
    import mujoco as mj

    def rod(position: str, center: str, inertia: tuple[float, ...], inner: str) -> str:
        inertial = f'<inertial pos="{center}" mass="1" diaginertia="{words(inertia)}"/>'
        return f'<body pos="{position}"><joint axis="0 0 1"/>{inertial}{inner}</body>'

    couplers = [rod("0 1 0", ".5 0 0", (1e-9, 1 / 12, 1 / 12), f'<site name="a{i}" pos="1 0 0"/>') for i in (0, 1)]
    tops = [couplers[0], '<site name="b0" pos="0 1 0"/>' + couplers[1], '<site name="b1" pos="0 1 0"/>']
    cranks = "".join(rod(f"{x} 0 0", "0 .5 0", (1 / 12, 1e-9, 1 / 12), top) for x, top in enumerate(tops))
    tight = f'solref="{-100 * (100 * substeps) ** 2} {-1000 * substeps}" solimp="0.9999 0.9999 0.001"'
    closures = "".join(f'<connect site1="a{i}" site2="b{i}" {tight}/>' for i in (0, 1))
    model = mj.MjModel.from_xml_string(
        f'<mujoco><option timestep="{0.01 / substeps}" gravity="0 {-G} 0" integrator="discrete">'
        '<flag contact="disable" island="disable"/></option>'
        f"<worldbody>{cranks}</worldbody><equality>{closures}</equality></mujoco>"
    )
    data, angle = mj.MjData(model), np.zeros(1001)
    data.qvel[:] = -1, 1, -1, 1, -1

    def run() -> None:
        positions = data.qpos
        for k in range(1, 1001):
            mj.mj_step(model, data, substeps)
            angle[k] = positions[0]

    return Timing(timed(run)[0], tip_error(np.c_[-np.sin(angle), np.cos(angle)]))


def exudyn(substeps: int = 145) -> Timing:
    library, items = load_exudyn()
    container = library.SystemContainer()
    system = container.AddSystem()
    ground = system.AddObject(items.ObjectGround())

    def rod(pose: list[float], velocity: list[float]) -> int:
        node = system.AddNode(items.NodeRigidBody2D(referenceCoordinates=pose, initialVelocities=velocity))
        marker = system.AddMarker(items.MarkerNodePosition(nodeNumber=node))
        system.AddLoad(items.Force(markerNumber=marker, loadVector=[0, -G, 0]))
        return system.AddObject(items.ObjectRigidBody2D(mass=1, inertia=1 / 12, nodeNumber=node))

    cranks = [rod([i, 0.5, np.pi / 2], [0.5, 0, -1]) for i in range(3)]
    couplers = [rod([i + 0.5, 1, 0], [1, 0, 0]) for i in range(2)]
    pins = [((ground, i), (crank, -0.5)) for i, crank in enumerate(cranks)]
    pins += [((cranks[i + side], 0.5), (couplers[i], side - 0.5)) for i in (0, 1) for side in (0, 1)]
    for ends in pins:
        markers = [system.AddMarker(items.MarkerBodyPosition(bodyNumber=b, localPosition=[x, 0, 0])) for b, x in ends]
        system.AddObject(items.ObjectJointRevolute2D(markerNumbers=markers))
    kept = {"writeToFile": False, "storeInternal": True, "outputVariableType": library.OutputVariableType.Position}
    tip = system.AddSensor(items.SensorBody(bodyNumber=cranks[0], localPosition=[0.5, 0, 0], **kept))
    system.Assemble()
    settings = exudyn_settings(10, 1000 * substeps)
    settings.timeIntegration.newton.relativeTolerance, settings.timeIntegration.newton.absoluteTolerance = 1e-8, 1e-10
    return Timing(timed(system.SolveDynamic, settings)[0], tip_error(system.GetSensorStoredData(tip)[:, 1:3]))


def rows() -> list[Row]:
    model = hn.load("double-four-bar")
    return [
        Row("Double four-bar, tip within 1e-3 m", "MuJoCo", 10, partial(holonom, model, 1e-6), mujoco, 1e-3),
        Row("Double four-bar, tip within 1e-6 m", "Exudyn", 3000, partial(holonom, model, 1e-9), exudyn, 1e-6),
    ]
