# tfmatrix installs the lock outside Docker and hands it in as `root`, with a Python if the base has none that fits.
# So the build needs no network or emulator, and never sees a credential.
ARG BASE
FROM ${BASE}
# By these, a later run knows the layers of a build that was stopped.
ARG CACHE
ARG RUN
LABEL tfmatrix=1 tfmatrix.built-with=${CACHE} tfmatrix.built-by=${RUN}
COPY root /opt/tfmatrix
