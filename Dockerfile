FROM rust:1.95-bookworm AS compile
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    scripts/build-static /binaries

# To use binaries that were built elsewhere: --build-context binaries=DIR
FROM scratch AS binaries
COPY --from=compile /binaries/ /

FROM scratch
# The whole directory, so that its links stay links.
COPY --from=binaries / /usr/local/bin/
COPY LICENSE /
ENV PATH=/usr/local/bin
USER 65532:65532
CMD ["gantry", "--help"]
