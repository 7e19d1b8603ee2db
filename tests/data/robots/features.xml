<mujoco model="features">
  <compiler eulerseq="zYx" boundmass="0.01"/>
  <option gravity="0.5 0 -9"/>
  <default>
    <joint damping="0.1" armature="0.01"/>
    <geom size="0.04 0.1 0.07" density="700"/>
    <position kp="20" kv="1"/>
    <default class="sprung">
      <joint stiffness="3" springref="20" axis="0 1 1"/>
      <geom type="box" euler="10 20 30"/>
      <default class="heavy"><geom density="3000" size="0.09"/></default>
    </default>
  </default>
  <asset><mesh name="cone" file="cone.obj" scale="1 2 0.5" inertia="exact"/></asset>
  <worldbody>
    <body name="base" pos="0 0 1" euler="20 30 40" childclass="sprung">
      <joint name="turn" ref="15" pos="0.1 0 0"/>
      <joint name="slide" type="slide" axis="1 0 0.3" ref="0.2" springref="0.1"/>
      <geom pos="0.1 0.1 0"/>
      <geom class="heavy" axisangle="1 2 3 50"/>
      <include file="arm.xml"/>
      <frame pos="0 0.3 0" zaxis="1 1 -1" childclass="main">
        <body name="finger" xyaxes="0 1 0.2 -1 0.5 -3" gravcomp="0.5">
          <joint name="knuckle" axis="1 0 0" actuatorfrcrange="-0.2 0.2"/>
          <geom type="ellipsoid" pos="0 0.1 0"/>
          <body name="nail" pos="0 0.2 0" quat="2 1 0 1">
            <geom type="mesh" mesh="cone" euler="0 40 0"/>
          </body>
        </body>
      </frame>
    </body>
    <body name="loose" pos="1 1 1">
      <joint type="free" armature="0"/>
      <inertial pos="0.1 0 0.05" mass="2" fullinertia="0.3 0.2 0.25 0.01 -0.02 0.03"/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="cable" stiffness="5" damping="0.3" springlength="0.05 0.1">
      <joint joint="elbow" coef="0.5"/>
      <joint joint="slide" coef="-2"/>
    </fixed>
  </tendon>
  <actuator>
    <motor joint="turn" gear="3" ctrlrange="-0.1 0.1"/>
    <position name="servo" joint="elbow" gear="2"/>
    <velocity name="cruise" joint="slide" kv="4" forcerange="-1 1"/>
    <general name="grip" joint="knuckle" gainprm="2" biasprm="0.1 -1 -0.2"/>
    <motor name="winch" tendon="cable"/>
  </actuator>
</mujoco>
