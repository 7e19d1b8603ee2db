<mujocoinclude>
  <body name="upper" pos="0.3 0 0" axisangle="0 1 1 25">
    <joint name="elbow"/>
    <geom type="capsule" fromto="0 0 0 0.3 0.1 -0.1" size="0.03"/>
    <geom type="box" fromto="0 0 0 0.1 0.2 0.1" size="0.02" mass="0.4"/>
    <geom type="cylinder" zaxis="0 0 -1" pos="0 0 0.1"/>
    <body name="wrist" pos="0.3 0.1 -0.1">
      <joint name="roll" axis="1 0 0"/>
      <inertial pos="0 0.1 0" euler="30 0 10" mass="0.5" diaginertia="0.01 0.02 0.025"/>
    </body>
  </body>
</mujocoinclude>
