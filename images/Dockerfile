# tfmatrix installs the lock outside Docker and hands it in as `root`, with a Python if the base has none that fits.
# So the build runs nothing, needs no network or emulator, and never sees a credential.
ARG BASE
FROM ${BASE}
LABEL tfmatrix=1
COPY root /opt/tfmatrix
