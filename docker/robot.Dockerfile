# PAV beside Franka's driver for the FR3, on a packaged ROS 2. Build from the repository's root:
#   docker build -f docker/robot.Dockerfile --build-arg DISTRO=jazzy -t pav-robot:jazzy .
ARG DISTRO=jazzy

FROM ros:humble-ros-base AS humble
ENV FRANKA_ROS2_RELEASE=v2.5.0

FROM ros:jazzy-ros-base AS jazzy
ENV FRANKA_ROS2_RELEASE=v3.4.0

# DISTRO names one of the two stages above, not an image.
# hadolint ignore=DL3006
FROM ${DISTRO}
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
ARG DEBIAN_FRONTEND=noninteractive

# The arm, its gripper and its trajectory controller; not the simulation or the mobile base's sensors.
# colcon and rosdep follow test dependencies too, and one of franka_bringup's would bring Gazebo.
# The Jazzy driver has a patch for ros2_control, whose branch moves on. Its own image also goes on without it.
WORKDIR /opt/franka
RUN git clone --depth 1 --branch "$FRANKA_ROS2_RELEASE" https://github.com/frankarobotics/franka_ros2.git src \
    && vcs import --recursive --skip-existing --input src/dependency.repos src \
    && if [ -d src/patches ]; then \
        git -C src/ros2_control apply ../patches/manage_overruns.patch || echo "The driver's patch was left out"; \
    fi \
    && . "/opt/ros/$ROS_DISTRO/setup.sh" \
    && set -- --packages-up-to franka_bringup franka_gripper franka_fr3_moveit_config \
        --packages-ignore franka_gazebo_bringup \
    && apt-get update \
    && rosdep update --rosdistro "$ROS_DISTRO" \
    && colcon list --paths-only "$@" \
        | xargs rosdep install -y --skip-keys franka_gazebo_bringup --ignore-src --from-paths \
    && colcon build "$@" --cmake-args -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF -DBUILD_TESTS=OFF \
    && rm -rf build log src /var/lib/apt/lists/*

# ROS's repository keeps only the newest version of a package, so none can be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        "ros-$ROS_DISTRO-joint-trajectory-controller" \
        "ros-$ROS_DISTRO-ros2controlcli" \
        "ros-$ROS_DISTRO-rosbag2-storage-mcap" \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/pav
COPY . .
RUN . /opt/franka/install/setup.sh \
    && apt-get update \
    && rosdep install -y --ignore-src --from-paths pav_msgs pav_ros \
    && PIP_NO_CACHE_DIR=1 ros2_ws/setup.sh \
    && rm -rf /var/lib/apt/lists/*

# Camera drivers that are started in this image get the large shared-memory segment too.
ENV FASTRTPS_DEFAULT_PROFILES_FILE=/opt/pav/pav_ros/pav_ros/fastdds.xml
WORKDIR /data
ENTRYPOINT ["/opt/pav/docker/entrypoint.sh"]
CMD ["bash"]
