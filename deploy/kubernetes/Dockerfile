# A model is often larger than a ConfigMap's 1 MiB, so it travels in the image. A new model is a new tag.
ARG SERVICE=modewatch:local
FROM ${SERVICE}
COPY --chown=10001:10001 model.json /data/model.json
