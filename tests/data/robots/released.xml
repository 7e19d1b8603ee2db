<mujoco><default><geom friction="0.4"/><position kp="3" kv="0.2"/></default><worldbody><geom type="plane" size="1 1 1" friction="0.7"/>
<body name="a" pos="0 0 1"><joint name="j" ref="5" range="-9 9" damping="1"/><geom size="0.1"/><geom size="0.2" contype="2" friction="2"/><site name="s"/>
<body name="b"><joint name="k" type="slide" actuatorfrcrange="-1 1"/><geom size="0.1" condim="1"/></body></body>
<body name="c" pos="1 0 1"><joint type="free" damping="0.1"/><geom size="0.1"/></body></worldbody>
<tendon><fixed name="t" stiffness="2" damping="1"><joint joint="j" coef="2"/><joint joint="k" coef="1"/></fixed></tendon>
<actuator><position joint="j" ctrlrange="-1 1"/><motor tendon="t" gear="2" forcerange="-3 3"/></actuator>
<equality><joint joint1="j" joint2="k" polycoef="0 1 2"/></equality>
<sensor><gyro site="s"/></sensor><contact><exclude body1="a" body2="c"/></contact></mujoco>
