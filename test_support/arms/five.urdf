<?xml version="1.0"?>
<!-- A made-up arm under the names of the shipped so101. -->
<robot name="five">
  <link name="base_link"/>
  <link name="shoulder"/>
  <link name="upper_arm"/>
  <link name="forearm"/>
  <link name="wrist"/>
  <link name="gripper_link"/>
  <link name="gripper_frame_link"/>
  <link name="jaw"/>
  <joint name="shoulder_pan_joint" type="revolute">
    <parent link="base_link"/><child link="shoulder"/>
    <origin xyz="0.04 0 0.06" rpy="0 0 0"/><axis xyz="0 0 -1"/>
    <limit lower="-1.9" upper="1.9" velocity="10" effort="50"/>
  </joint>
  <joint name="shoulder_lift_joint" type="revolute">
    <parent link="shoulder"/><child link="upper_arm"/>
    <origin xyz="0.03 0 0.05" rpy="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.7" upper="1.7" velocity="10" effort="50"/>
  </joint>
  <joint name="elbow_flex_joint" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/>
    <origin xyz="0.03 0 0.12" rpy="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.7" upper="1.7" velocity="10" effort="50"/>
  </joint>
  <joint name="wrist_flex_joint" type="revolute">
    <parent link="forearm"/><child link="wrist"/>
    <origin xyz="0.13 0 0" rpy="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.6" upper="1.6" velocity="10" effort="50"/>
  </joint>
  <joint name="wrist_roll_joint" type="revolute">
    <parent link="wrist"/><child link="gripper_link"/>
    <origin xyz="0.06 0 0" rpy="0 0 0"/><axis xyz="1 0 0"/>
    <limit lower="-2.7" upper="2.7" velocity="10" effort="50"/>
  </joint>
  <joint name="tip" type="fixed">
    <parent link="gripper_link"/><child link="gripper_frame_link"/>
    <origin xyz="0.1 0 0" rpy="0 1.5707963267948966 0"/>
  </joint>
  <joint name="gripper_joint" type="revolute">
    <parent link="gripper_link"/><child link="jaw"/>
    <origin xyz="0.02 0 0.02" rpy="0 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="1.7" velocity="10" effort="50"/>
  </joint>
</robot>
