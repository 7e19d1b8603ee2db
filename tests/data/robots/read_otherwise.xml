<mujoco model="mixed">
  <default><default class="lag"><position timeconst="0.1" kp="2"/></default></default>
  <asset><mesh name="wedge" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/><hfield name="h" nrow="2" ncol="2" size="1 1 0.1 0.1" elevation="0 1 1 0"/></asset>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" friction="0.6"/>
    <geom type="hfield" hfield="h" pos="5 0 0"/>
    <geom type="mesh" mesh="wedge" pos="-5 0 0"/>
    <site name="hook" pos="0 0 4"/>
    <replicate count="2" offset="1 0 0"><body name="bead" pos="2 0 3"><freejoint/><geom size="0.1"/></body></replicate>
    <body name="upper" pos="0 0 3" gravcomp="0.5">
      <joint name="pin" axis="0 1 0" range="-170 170" springdamper="0.2 0.5"/>
      <geom name="egg" type="ellipsoid" size="0.2 0.1 0.05" pos="0.2 0 0" euler="10 20 30"/>
      <body name="lower" pos="0.5 0 0">
        <joint name="ball" type="ball" damping="0.1" stiffness="3"/>
        <geom size="0.05" pos="0.2 0.1 0" friction="0.3"/><geom size="0.02" friction="1.2"/>
        <site name="tip" pos="0.2 0 0"/>
      </body>
    </body>
  </worldbody>
  <contact><pair geom1="egg" geom2="floor" friction="2 2"/></contact>
  <tendon><spatial name="cord" stiffness="50"><site site="hook"/><site site="tip"/></spatial></tendon>
  <actuator>
    <general name="slow" joint="pin" dyntype="filter"/>
    <motor tendon="cord"/><motor site="tip"/><motor joint="ball"/><damper joint="pin" ctrlrange="0 1"/>
    <position name="servo" class="lag" joint="pin" dampratio="1" inheritrange="1"/>
  </actuator>
  <sensor><gyro site="tip"/></sensor>
</mujoco>
