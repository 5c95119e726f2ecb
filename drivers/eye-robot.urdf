<?xml version="1.0"?>
<!--
  A five-joint eye robot: three linear stages, then a roll and a tilt, as in the Steady-Hand Eye
  Robot. Its controller holds the remote centre. All sizes, masses and limits are assumed.
  The base stands on the table, with z up and x toward the eye.
-->
<robot name="eye-robot">
  <link name="base">
    <inertial>
      <origin xyz="0 0 0.015"/>
      <mass value="3.0"/>
      <inertia ixx="0.0051" iyy="0.0051" izz="0.0098" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.015"/>
      <geometry><box size="0.14 0.14 0.03"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 0.015"/>
      <geometry><box size="0.14 0.14 0.03"/></geometry>
    </collision>
  </link>

  <joint name="x" type="prismatic">
    <parent link="base"/>
    <child link="x_stage"/>
    <origin xyz="0 0 0.03"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.03" upper="0.03" effort="40" velocity="0.04"/>
    <dynamics damping="20" friction="0.3"/>
  </joint>
  <link name="x_stage">
    <inertial>
      <origin xyz="0 0 0.0125"/>
      <mass value="0.8"/>
      <inertia ixx="0.00071" iyy="0.00071" izz="0.0013" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.0125"/>
      <geometry><box size="0.1 0.1 0.025"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 0.0125"/>
      <geometry><box size="0.1 0.1 0.025"/></geometry>
    </collision>
  </link>

  <joint name="y" type="prismatic">
    <parent link="x_stage"/>
    <child link="column"/>
    <origin xyz="0 0 0.025"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.03" upper="0.03" effort="40" velocity="0.04"/>
    <dynamics damping="20" friction="0.3"/>
  </joint>
  <link name="column">
    <inertial>
      <origin xyz="0 0 0.11"/>
      <mass value="1.2"/>
      <inertia ixx="0.0051" iyy="0.0051" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.11"/>
      <geometry><box size="0.05 0.05 0.22"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 0.11"/>
      <geometry><box size="0.05 0.05 0.22"/></geometry>
    </collision>
  </link>

  <joint name="z" type="prismatic">
    <parent link="column"/>
    <child link="boom"/>
    <origin xyz="0.025 0 0.165"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.03" upper="0.03" effort="40" velocity="0.04"/>
    <dynamics damping="20" friction="0.1"/>
  </joint>
  <link name="boom">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.6"/>
      <inertia ixx="0.00016" iyy="0.00058" izz="0.00058" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0"/>
      <geometry><box size="0.1 0.04 0.04"/></geometry>
    </visual>
    <collision>
      <origin xyz="0.05 0 0"/>
      <geometry><box size="0.1 0.04 0.04"/></geometry>
    </collision>
  </link>

  <joint name="roll" type="revolute">
    <parent link="boom"/>
    <child link="wrist"/>
    <origin xyz="0.1 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="0.5" velocity="1.0"/>
    <dynamics damping="0.002" friction="0.0001"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0.045 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="0.000012" iyy="0.00014" izz="0.00014" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.045 0 0" rpy="0 1.5707963 0"/>
      <geometry><cylinder radius="0.01" length="0.09"/></geometry>
    </visual>
    <collision>
      <origin xyz="0.045 0 0" rpy="0 1.5707963 0"/>
      <geometry><cylinder radius="0.01" length="0.09"/></geometry>
    </collision>
  </link>

  <!-- At zero the needle dips 55 degrees. -->
  <joint name="tilt" type="revolute">
    <parent link="wrist"/>
    <child link="handle"/>
    <origin xyz="0.096 0 0" rpy="0 2.5307274 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.6" upper="0.45" effort="0.3" velocity="1.0"/>
    <dynamics damping="0.002" friction="0.0002"/>
  </joint>
  <!-- The needle has no collision shape: the bench models its contact with the eye. -->
  <link name="handle">
    <inertial>
      <origin xyz="0 0 -0.005"/>
      <mass value="0.12"/>
      <inertia ixx="0.000068" iyy="0.000068" izz="0.000002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.005"/>
      <geometry><cylinder radius="0.005" length="0.08"/></geometry>
    </visual>
    <visual>
      <origin xyz="0 0 0.0525"/>
      <geometry><cylinder radius="0.00032" length="0.035"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 -0.005"/>
      <geometry><cylinder radius="0.005" length="0.08"/></geometry>
    </collision>
  </link>

  <joint name="needle" type="fixed">
    <parent link="handle"/>
    <child link="tip"/>
    <origin xyz="0 0 0.07"/>
  </joint>
  <link name="tip"/>
</robot>
