# One image for the service and every Ray node. From the repository's root:
#   docker build --file deploy/Dockerfile --tag rondel .
FROM python:3.11-slim-bookworm

# KubeRay's probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

# Only torch itself comes from this index, which lacks most of the other pinned versions.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
# hadolint ignore=DL3013
RUN --mount=source=constraints.txt,target=/src/constraints.txt \
    pip install --no-cache-dir --constraint /src/constraints.txt --index-url "$TORCH_INDEX" --no-deps torch

ARG EXTRAS=mujoco,onnx,postgres,sb3,train
# hadolint ignore=DL3013
RUN --mount=target=/src \
    pip install --no-cache-dir --constraint /src/constraints.txt "/src[$EXTRAS]" "ray[default]"

RUN useradd --create-home --uid 1000 rondel
USER 1000:1000
WORKDIR /home/rondel
ENV HOME=/home/rondel PYTHONUNBUFFERED=1 RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# Without this file Ray calls cloud metadata addresses, even with its statistics off.
# The folders are made here so that volumes mounted on them belong to this user.
RUN echo '{}' >ray_bootstrap_config.yaml && mkdir credentials runs scrape

CMD ["rondel", "--help"]
