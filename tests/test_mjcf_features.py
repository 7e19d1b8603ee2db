"""What MJCF files use, each against MuJoCo's own motion or its own contacts."""

import numpy as np
import pytest
import trimesh

import holonom as hn
from holonom.assembly.model import assemble_model
from holonom.contact.scene import SceneBuilder

mujoco = pytest.importorskip("mujoco")
pytestmark = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")

NO_CONTACT = '<default><geom contype="0" conaffinity="0" size="0.05"/></default>'


@pytest.fixture
def both(tmp_path):
    """Our model and MuJoCo's, from the same text."""

    def load(inside, keyframe=None):
        (file := tmp_path / "model.xml").write_text(f"<mujoco>{inside}</mujoco>")
        return hn.load(file, keyframe=keyframe), mujoco.MjModel.from_xml_path(str(file))

    return load


def assert_moves_alike(model, peer, until=0.5, within=1e-5, step=1e-4, **settings):
    """Every site ends in the same place."""
    peer.opt.timestep, peer.opt.integrator = step, mujoco.mjtIntegrator.mjINT_RK4
    data = mujoco.MjData(peer)
    mujoco.mj_resetDataKeyframe(peer, data, 0)
    mujoco.mj_step(peer, data, round(until / step))
    mujoco.mj_forward(peer, data)
    result = hn.simulate(model, until, every=until, **settings)
    found = [[result[f"{peer.site(i).name}.{axis}"][-1] for axis in "xyz"] for i in range(peer.nsite)]
    np.testing.assert_allclose(found, data.site_xpos, rtol=0, atol=within)
    return result, data


@pytest.mark.parametrize("coordinates", ["joint", "cartesian"])
def test_ball_joints_polynomial_springs_and_sensors(both, coordinates):
    model, peer = both(
        f"""{NO_CONTACT}<worldbody><body name="upper" euler="10 20 30" gravcomp="0.7">
          <joint name="pin" axis="0 1 0" ref="10" springref="25" stiffness="1 2 4" damping="0.01 0.02 0.003"/>
          <frame pos="0.2 0 0"><inertial pos="0 0.1 0" mass="2" diaginertia="0.1 0.08 0.05"/></frame>
          <body name="lower" pos="0.3 0 0" euler="0 40 0">
            <joint name="ball" type="ball" pos="0 0 0.1" stiffness="2" damping="0.03" armature="0.05"/>
            <geom type="box" size="0.1 0.05 0.03" pos="0.3 0.1 0"/><site name="tip" pos="0.3 0.2 0.1" euler="5 90 20"/>
            <body><joint name="last" ref="20" springdamper="0.3 0.5"/>
              <geom pos="0.1 0 0"/><site name="end" pos="1 0 0"/>
        </body></body></body></worldbody>
        <actuator><motor joint="ball" gear="0.1 0.2 -0.3"/><motor site="tip" gear="1 0 0.5 0 0.1 0"/></actuator>
        <sensor><accelerometer name="felt" site="tip"/><gyro name="spin" site="tip"/></sensor>
        <keyframe><key qpos="0.5 0.9 0.1 0.3 0.28" qvel="-1 1 2 -1" ctrl="1 2"/></keyframe>""",
        keyframe=0,
    )
    result, data = assert_moves_alike(model, peer, coordinates=coordinates)
    readings = [result[f"{name}{axis}"][-1] for name in ("felt.a", "spin.w") for axis in "xyz"]
    np.testing.assert_allclose(readings, data.sensordata, atol=1e-4)
    assert result.summary.energy_error < 1e-5 and not model.notes


@pytest.mark.parametrize("settings", [{}, {"dt": 1e-3}])
def test_a_ball_joint_stops_at_its_range(both, settings):
    model, _ = both(f"""{NO_CONTACT}<worldbody><body name="stick"><joint name="ball" type="ball" range="0 30"
        damping="0.05"/><geom pos="0.03 0.04 0.5" mass="1"/><site name="tip" pos="0 0 1"/></body></worldbody>""")
    result = hn.simulate(model, 1, **settings)
    assert [result[f"tip.{axis}"][-1] for axis in "xyz"] == pytest.approx([0.3, 0.4, 0.75**0.5], abs=3e-3)
    assert result["ball.turn"].max() == pytest.approx(np.pi / 6, abs=1e-4)


def test_tendons_and_actuators_with_states(both):
    model, peer = both(
        f"""{NO_CONTACT}<worldbody><site name="anchor" pos="-0.2 0 0.5"/><site name="eye" pos="0.1 0 0.4"/>
          <body name="boom"><joint name="pin" axis="0 1 0" range="-170 170" springref="-10"/>
            <geom pos="0.5 0 0" mass="1"/>
            <site name="tip" pos="0.5 0 0"/>
            <body pos="0.5 0 0"><joint name="jib" axis="0 1 0"/><geom pos="0.2 0 0"/><site name="hook" pos="0.2 0 0.1"/>
        </body></body></worldbody>
        <tendon>
          <spatial name="stay" stiffness="80" damping="1">
            <site site="anchor"/><site site="eye"/><site site="tip"/></spatial>
          <spatial name="fork" stiffness="20 0 50" springlength="0.5 0.6"><site site="anchor"/><site site="eye"/>
            <pulley divisor="2"/><site site="eye"/><site site="tip"/>
            <pulley divisor="2"/><site site="eye"/><site site="hook"/>
          </spatial>
        </tendon>
        <actuator>
          <motor tendon="stay" gear="-2"/><general tendon="fork" dyntype="filter" dynprm="0.3" gainprm="2"/>
          <position joint="pin" kp="4" dampratio="0.5" gear="2" inheritrange="0.1" timeconst="0.1"/>
          <intvelocity joint="jib" kp="3" kv="0.1" actrange="-0.2 0.3"/><damper joint="jib" kv="0.2" ctrlrange="0 1"/>
          <cylinder joint="jib" timeconst="0.2" diameter="0.5" bias="0.1 -0.2 0"/>
        </actuator><keyframe><key ctrl="1 -0.5 2 1 0.5 1" act="0.2 0 0.1"/></keyframe>""",
        keyframe=0,
    )
    result, data = assert_moves_alike(model, peer, within=1e-4, step=2e-5)
    assert [result[name][-1] for name in model.states] == pytest.approx(data.act, abs=1e-4)
    assert not model.notes


def test_a_tendon_at_its_longest_is_a_pendulum(both):
    model, peer = both(f"""{NO_CONTACT}<worldbody><site name="hook"/>
        <body pos="0.3 0 -0.4"><freejoint/><geom/><site name="tip"/></body></worldbody>
        <tendon><spatial range="0 0.5" solreflimit="5e-4 1"><site site="hook"/><site site="tip"/></spatial></tendon>""")
    assert_moves_alike(model, peer, within=2e-3)


def test_attached_and_replicated_bodies_and_meshes(both, tmp_path):
    (tmp_path / "kit").mkdir()
    trimesh.creation.cone(0.1, 0.3, 7).export(tmp_path / "kit/cone.obj")
    (tmp_path / "kit/tool.xml").write_text("""<mujoco><compiler angle="radian"/>
        <default><joint axis="0 1 0" stiffness="3"/><geom type="mesh" contype="0" conaffinity="0"/></default>
        <asset><mesh file="cone.obj" refpos="0.1 0 0.2" refquat="1 0.2 0 1" scale="0.5 0.5 0.5"/>
          <mesh name="squashed" file="cone.obj" refquat="1 1 0.3 0" scale="1 0.5 0.7"/>
          <mesh name="wedge" vertex="0 0 0  0.4 0 0  0 0.1 0  0 0 0.2"/></asset>
        <worldbody><body name="spare"><joint name="spare"/><geom mesh="wedge"/></body>
          <body name="tool" euler="0 0 1"><joint name="pin" springref="0.3"/><site name="tip" pos="0.2 0 0"/>
          <geom mesh="cone"/><geom mesh="squashed"/><geom mesh="wedge"/></body></worldbody>
        <actuator><motor name="spare" joint="spare"/><motor name="drive" joint="pin"/></actuator></mujoco>""")
    model, peer = both(
        f"""{NO_CONTACT}<asset><model name="kit" file="kit/tool.xml"/></asset>
        <worldbody><body name="hub"><joint name="shaft"/><geom/>
          <frame pos="0 0 0.4"><attach model="kit" body="tool" prefix="top_"/></frame>
          <replicate count="2" sep="-" euler="10 0 120" offset="0.1 0 0.05"><replicate count="2" offset="0 0.2 0">
            <body pos="0.1 0 0"><joint name="flap" axis="0 1 0" stiffness="2"/><geom pos="0.2 0 0"/>
            <site name="blade" pos="0.2 0 0"/></body></replicate></replicate></body></worldbody>
        <actuator><motor name="flap" joint="flap"/><motor name="turn" joint="shaft"/></actuator>
        <keyframe><key ctrl="0.2 0.1 0.3 -0.4 0.5 0.6"/></keyframe>""",
        keyframe=0,
    )
    assert list(model.parameters) == [f"{peer.actuator(i).name}.ctrl" for i in range(peer.nu)]
    assert_moves_alike(model, peer)
    assert not model.notes


def test_a_plane_loop_that_misses_by_a_rounding(both):
    model, peer = both("""
        <default><joint axis="0 1 0"/><geom type="capsule" size="0.01" contype="0" conaffinity="0"/></default>
        <worldbody><body><joint/><geom fromto="0 0 0 0.1 0 -0.2"/>
          <body pos="0.1 0 -0.2"><joint/><geom fromto="0 0 0 0.4 0 -0.1"/>
            <site name="tip" pos="0.4 1e-7 -0.1"/></body></body>
          <body pos="0.4 0 0"><joint axis="4e-6 1 0"/><geom fromto="0 0 0 0.1 0 -0.3"/>
            <site name="end" pos="0.1 0 -0.3"/></body>
        </worldbody><equality><connect name="pin" site1="tip" site2="end" solref="5e-4 1"/></equality>""")
    assert "moved into it: pin by 1e-07 m and 4e-06 rad" in " ".join(model.notes)
    peer.jnt_axis[2] = 0, 1, 0
    assert_moves_alike(model, peer, within=1e-3)


def random_scene(rng):
    """Balls that all overlap, on a random tree, with random filters and frictions. Radii tell them apart."""
    names, bodies = [], ["world"]

    def geom(kind="sphere"):
        names.append(f"g{len(names)}")
        masks = f'contype="{rng.choice([1, 1, 2, 0])}" conaffinity="{rng.choice([1, 1, 3, 0])}"'
        surface = (
            f'priority="{rng.choice([0, 0, 1])}" condim="{rng.choice([1, 3, 3])}" friction="{rng.choice([0.3, 2])}"'
        )
        size = f"{len(names)} 1 1" if kind == "sphere" else "1 1 1"
        return f'<geom name="{names[-1]}" type="{kind}" size="{size}" pos="0 0 {len(names) / 100}" {masks} {surface}/>'

    def body(depth):
        bodies.append(name := f"b{len(bodies)}")
        joints = ["", "<joint/>", '<joint/><joint type="slide"/>'][rng.integers(3)]
        geoms = "".join(geom() for _ in range(rng.integers(1, 4)))
        return f'<body name="{name}">{joints}{geoms}{"".join(body(depth - 1) for _ in range(depth))}</body>'

    world = geom("plane") + geom() + body(2) + body(1) + f'<body name="free"><freejoint/>{geom()}</body>'
    first, second = rng.choice(bodies, 2, replace=False)
    pair = f'<pair geom1="{rng.choice(names[:-1])}" geom2="{names[-1]}" friction="0.7 0.7"/>'
    flag = f'<option><flag filterparent="{rng.choice(["enable", "enable", "disable"])}"/></option>'
    return f'{flag}<worldbody>{world}</worldbody><contact><exclude body1="{first}" body2="{second}"/>{pair}</contact>'


@pytest.mark.parametrize("seed", range(25))
def test_the_same_geoms_collide_with_the_same_friction(both, seed):
    model, peer = both(random_scene(np.random.default_rng(seed)))
    data = mujoco.MjData(peer)
    mujoco.mj_fwdPosition(peer, data)
    radii = peer.geom_size[:, 0] * (peer.geom_type != mujoco.mjtGeom.mjGEOM_PLANE)
    expected = {frozenset(radii[c.geom]): c.friction[0] * (c.dim > 1) for c in data.contact}

    scene = SceneBuilder(assemble_model(model).mechanism).build()
    pairs, radii = scene.pair_list, scene.size.reshape(-1, 3)[:, 0]
    found = {frozenset(radii[pairs.shapes[2 * k : 2 * k + 2]]): pairs.friction[k] for k in range(pairs.count)}
    assert found == pytest.approx(expected)


def test_a_sled_slides_on_its_slick_runner_beside_a_rangefinder(both):
    model, _ = both(
        """<worldbody><geom type="plane" size="0 0 1" friction="0.1"/><body name="sled" pos="0 0 0.02"><freejoint/>
          <geom type="box" size="0.2 0.1 0.02" friction="0.2"/><geom pos="0 0 0.04" size="0.02" friction="1.5"/>
          <geom pos="0 0 -0.1" size="0.02" mass="0" contype="2" conaffinity="2"/>
          <site name="eye" pos="0 0 0.5" zaxis="1 0 -1"/>
        </body></worldbody><sensor><rangefinder name="ahead" site="eye"/></sensor>
        <keyframe><key qvel="2"/></keyframe>""",
        keyframe=0,
    )
    result = hn.simulate(model, 1.5, dt=1e-3)
    assert result["sled.x"][-1] == pytest.approx(2**2 / (2 * 0.2 * 9.81), abs=0.01)
    assert result["ahead.distance"][-1] == pytest.approx(0.52 * 2**0.5, abs=1e-3)


def test_an_integrator_that_starts_outside_its_range_goes_on_from_the_edge(both):
    model, peer = both(
        f"""{NO_CONTACT}<worldbody><body><joint name="pin" damping="0.5"/><geom pos="0.3 0 0"/>
          <site name="tip" pos="0.3 0 0"/></body></worldbody>
        <actuator><intvelocity joint="pin" kp="2" actrange="0.5 2"/></actuator><keyframe><key ctrl="1"/></keyframe>""",
        keyframe=0,
    )
    assert_moves_alike(model, peer, within=1e-4)


def test_rangefinders_meet_terrain_and_meshes(both):
    model, peer = both(
        """<asset><hfield name="land" nrow="2" ncol="3" size="2 2 0.4 0.1" elevation="0 1 0.2 0.5 0.3 0"/>
          <mesh name="rock" vertex="0 0 0 1 0 0 0 2 0 0 0 3"/></asset>
        <worldbody><geom type="hfield" hfield="land"/><geom type="mesh" mesh="rock" pos="1 -0.5 0" euler="0 0 20"/>
          <body pos="0.1 0.13 1"><joint/><geom size="0.1"/>
          <site name="low" zaxis="-0.6 0 -1"/><site name="level" zaxis="1 0 0"/></body></worldbody>
        <sensor><rangefinder name="down" site="low"/><rangefinder name="ahead" site="level"/></sensor>"""
    )
    mujoco.mj_forward(peer, data := mujoco.MjData(peer))
    sim = hn.Simulator(model)
    assert [sim["down.distance"], sim["ahead.distance"]] == pytest.approx(data.sensordata, abs=1e-6)
    assert any("meshes as hulls: down, ahead" in note for note in model.notes)


def test_a_mesh_given_by_its_vertices_rests_on_the_floor(both):
    model, _ = both("""<asset><mesh name="wedge" vertex="0 0 -0.1  0.4 0 -0.1  0 0.3 -0.1  0.1 0.1 0"/></asset>
        <worldbody><geom type="plane" size="0 0 1"/>
        <body name="wedge" pos="0 0 0.11"><freejoint/><geom type="mesh" mesh="wedge"/></body></worldbody>""")
    assert hn.simulate(model, 0.3, dt=1e-3)["wedge.z"][-1] == pytest.approx(0.1, abs=1e-4)


@pytest.mark.parametrize(("shapes", "words"), [([0, 1], "ball has 1 shape"), ([0, -1], "counted from 0")])
def test_a_pair_of_shapes_names_shapes_that_exist(shapes, words):
    model = hn.Model()
    model.add_plane("floor", normal=[0, 0, 1])
    model.add_body("ball", mass=1, shape={"type": "sphere", "radius": 1})
    with pytest.raises(hn.InputError, match=words):
        model.set_contact(pairs=[{"between": ["floor", "ball"], "shapes": shapes}])
        hn.check(model)
