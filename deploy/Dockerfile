# The server as a container image. UNTESTED: no container engine has built this file.
# From the repository's root: docker build -f deploy/Dockerfile -t oarlock-server .
FROM python:3.12-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
    cmake g++ ninja-build \
    libcli11-dev libeigen3-dev libfmt-dev libhwy-dev libprotozero-dev libstb-dev libxxhash-dev libyaml-dev rapidjson-dev
COPY . /source
RUN python -m venv /opt/oarlock && /opt/oarlock/bin/pip install --no-cache-dir '/source[serve]'

FROM python:3.12-slim-bookworm
COPY --from=build /opt/oarlock /opt/oarlock
ENV PATH=/opt/oarlock/bin:$PATH
USER 1000
EXPOSE 8080 8081
# A container's loopback cannot be reached from outside it. Who may connect is up to the ports that are published.
ENTRYPOINT ["python", "-m", "oarlock.serve", "--host", "0.0.0.0"]
CMD ["model=/mnt/models"]
