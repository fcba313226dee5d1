# `pav serve` beside LeRobot, for the GPU's computer. Build from the repository's root:
#   docker build -f docker/policy.Dockerfile -t pav-policy .
FROM python:3.12-slim-bookworm

# PyTorch's wheels bring CUDA with them; the computer needs only NVIDIA's driver and container toolkit.
ARG LEROBOT_VERSION=0.7.1
# LeRobot has an extra for each type of policy but ACT, and `peft` for LoRA checkpoints.
ARG LEROBOT_EXTRAS=pi,smolvla,diffusion,peft
# Some of LeRobot's dependencies come as source only. Debian keeps one version of a package, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev linux-libc-dev \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir "lerobot[$LEROBOT_EXTRAS]==$LEROBOT_VERSION"

# pav_core links to the licence and the message definitions.
WORKDIR /opt/pav
COPY LICENSE .
COPY pav_msgs pav_msgs
COPY pav_core pav_core
RUN pip install --no-cache-dir ./pav_core

HEALTHCHECK --start-period=10m \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
ENTRYPOINT ["pav", "serve", "--port", "8000"]
