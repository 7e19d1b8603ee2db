<mujoco model="equalities">
  <default>
    <joint axis="0 1 0"/>
    <geom type="capsule" size="0.03"/>
    <equality solimp="0.9999 0.9999 0.001"/>
  </default>
  <worldbody>
    <body name="crank">
      <joint name="a" ref="10"/>
      <geom fromto="0 0 0 0.3 0 0.3"/>
      <body name="coupler" pos="0.3 0 0.3">
        <joint name="b"/>
        <geom fromto="0 0 0 0.8 0 0.2"/>
      </body>
    </body>
    <body name="rocker" pos="1 0 0">
      <joint name="c"/>
      <geom fromto="0 0 0 0.1 0 0.5"/>
    </body>
    <body name="load" pos="1.2 0.1 0.3" euler="10 20 30">
      <freejoint/>
      <geom size="0.05 0.1"/>
    </body>
    <body name="wheel" pos="0 1 0">
      <joint name="d"/>
      <geom fromto="0 0 0 0.2 0 0"/>
    </body>
    <body name="cam" pos="0 2 0">
      <joint name="e" ref="30"/>
      <geom fromto="0 0 0 0.2 0 0.1"/>
      <body name="bob" pos="0.2 0 0.1">
        <joint type="ball" damping="0.1"/>
        <geom fromto="0 0 0 0.1 0.2 0"/>
      </body>
    </body>
  </worldbody>
  <equality>
    <connect body1="coupler" body2="rocker" anchor="0.8 0 0.2"/>
    <weld body1="rocker" body2="load" anchor="0.1 0 0"/>
    <joint joint1="d" joint2="a" polycoef="0 -2 0 0 0"/>
    <joint joint1="e" joint2="d" polycoef="0 0.5 3 0 0"/>
  </equality>
</mujoco>
