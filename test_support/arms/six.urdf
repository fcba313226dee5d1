<?xml version="1.0"?>
<!-- A made-up arm under the names of the shipped ur5e. Its last joint is continuous. -->
<robot name="six">
  <link name="world"/>
  <link name="base_link"/>
  <link name="base"/>
  <link name="shoulder"/>
  <link name="upper_arm"/>
  <link name="forearm"/>
  <link name="wrist_1"/>
  <link name="wrist_2"/>
  <link name="wrist_3"/>
  <link name="tool0"/>
  <link name="robotiq_85_base_link"/>
  <link name="knuckle"/>
  <joint name="mount" type="fixed">
    <parent link="world"/><child link="base_link"/>
    <origin xyz="0 0 0.5" rpy="0 0 0.3"/>
  </joint>
  <joint name="turned_base" type="fixed">
    <parent link="base_link"/><child link="base"/>
    <origin xyz="0 0 0" rpy="0 0 3.141592653589793"/>
  </joint>
  <joint name="shoulder_pan_joint" type="revolute">
    <parent link="base_link"/><child link="shoulder"/>
    <origin xyz="0 0 0.15" rpy="0 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-6" upper="6" velocity="3" effort="50"/>
  </joint>
  <joint name="shoulder_lift_joint" type="revolute">
    <parent link="shoulder"/><child link="upper_arm"/>
    <origin xyz="0 0.1 0" rpy="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-6" upper="6" velocity="3" effort="50"/>
  </joint>
  <joint name="elbow_joint" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/>
    <origin xyz="0.4 -0.1 0" rpy="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-3" upper="3" velocity="3" effort="50"/>
  </joint>
  <joint name="wrist_1_joint" type="revolute">
    <parent link="forearm"/><child link="wrist_1"/>
    <origin xyz="0.4 0 0" rpy="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-6" upper="6" velocity="3" effort="50"/>
  </joint>
  <joint name="wrist_2_joint" type="revolute">
    <parent link="wrist_1"/><child link="wrist_2"/>
    <origin xyz="0 0.1 0" rpy="0 0 0"/><axis xyz="0 0 -1"/>
    <limit lower="-6" upper="6" velocity="3" effort="50"/>
  </joint>
  <joint name="wrist_3_joint" type="continuous">
    <parent link="wrist_2"/><child link="wrist_3"/>
    <origin xyz="0 0 -0.1" rpy="0 0 0"/><axis xyz="0 1 0"/>
    <limit velocity="3" effort="50"/>
  </joint>
  <joint name="flange" type="fixed">
    <parent link="wrist_3"/><child link="tool0"/>
    <origin xyz="0 0.1 0" rpy="-1.5707963267948966 0 0"/>
  </joint>
  <joint name="coupling" type="fixed">
    <parent link="tool0"/><child link="robotiq_85_base_link"/>
    <origin xyz="0 0 0.01" rpy="0 0 0"/>
  </joint>
  <joint name="robotiq_85_left_knuckle_joint" type="revolute">
    <parent link="robotiq_85_base_link"/><child link="knuckle"/>
    <origin xyz="0.03 0 0.05" rpy="0 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.8" velocity="2" effort="50"/>
  </joint>
</robot>
