# docs/install.md says how to use this. Nothing here moves the arm: the nodes wait for a goal.
name: pav

x-ros: &ros
  # Every ROS node on the network must use the same distribution: jazzy or humble.
  image: pav-robot:${DISTRO:-jazzy}
  build:
    context: ..
    dockerfile: docker/robot.Dockerfile
    args:
      DISTRO: ${DISTRO:-jazzy}
  # DDS finds its peers by multicast, and libfranka needs the robot's own link.
  network_mode: host
  # Fast DDS sends frames through /dev/shm. With a /dev/shm each, nodes see each other's topics but get no data.
  ipc: host
  init: true
  # `ros2 launch` stops its nodes in order only on SIGINT, and the recorder then closes its bag.
  stop_signal: SIGINT
  stop_grace_period: 20s
  environment:
    ROS_DOMAIN_ID: ${ROS_DOMAIN_ID:-0}
    PAV_POLICY_API_KEY:
  volumes:
    # The containers' working directory. They run as root, and so own the bags.
    - ${DATA:-../runs}:/data

services:
  robot:
    <<: *ros
    # A task of your own also needs its `instruction` in the parameter file.
    command: [ros2, launch, pav_ros, franka.launch.py, "task:=${TASK:-place_cube}", "params:=${PARAMS:-rig.yaml}"]

  # A terminal for doctor, trials, pav and the driver: docker compose run --rm shell
  shell:
    <<: *ros
    profiles: [shell]
    # The driver's 1 kHz loop needs real-time priority and locked memory.
    cap_add: [SYS_NICE]
    ulimits:
      rtprio: 99
      memlock: -1

  policy:
    image: pav-policy
    profiles: [policy]
    build:
      context: ..
      dockerfile: docker/policy.Dockerfile
      args:
        LEROBOT_EXTRAS:
    # On any host but loopback it refuses to start without PAV_POLICY_API_KEY.
    command: [--policy, "lerobot:/checkpoint", --host, "${POLICY_HOST:-127.0.0.1}"]
    network_mode: host
    environment:
      PAV_POLICY_API_KEY:
      # For what is downloaded: a tokenizer, and the base model of a LoRA checkpoint.
      HF_TOKEN:
    volumes:
      - ${CHECKPOINT:-../runs/checkpoint}:/checkpoint:ro
      - models:/root/.cache/huggingface
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

volumes:
  models:
