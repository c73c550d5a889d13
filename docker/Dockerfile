# From the repository's root:  docker build -f docker/Dockerfile -t strictstream:0.1.0 .
# `--build-arg LOCK=full` adds OCR and the Schema Registry client.
ARG BASE=python:3.14-slim-trixie

FROM $BASE AS build
ARG LOCK=runtime
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
RUN python -m venv --without-pip /opt/strictstream
COPY requirements requirements
RUN python -m pip --python /opt/strictstream install --no-deps --require-hashes --only-binary :all: \
    --requirement requirements/$LOCK.lock
COPY LICENSE README.md pyproject.toml ./
COPY schemas schemas
COPY service service
RUN python -m pip --python /opt/strictstream install --no-deps .

FROM $BASE
RUN useradd --uid 10001 --no-create-home --home-dir /tmp strictstream
COPY --from=build /opt/strictstream /opt/strictstream
ENV PATH=/opt/strictstream/bin:$PATH \
    STRICTSTREAM_CONFIG=/etc/strictstream/strictstream.toml \
    PYTHONUNBUFFERED=1 \
    USER=strictstream
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /tmp
EXPOSE 9464 8765
ENTRYPOINT ["strictstream"]
CMD ["run"]
