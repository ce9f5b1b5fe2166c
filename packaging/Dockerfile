# The official postgres image, with the extension's files. From the top of the repository:
#   docker build -f packaging/Dockerfile --build-arg PG_MAJOR=18 -t postgres-snowflake-id .
ARG PG_MAJOR=18

FROM rust:1.96-bookworm AS rust

FROM postgres:${PG_MAJOR}-bookworm AS build
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates "postgresql-server-dev-$PG_MAJOR" \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN scripts/package deb && dpkg-deb --extract dist/*.deb /extension

FROM postgres:${PG_MAJOR}-bookworm
COPY --from=build /extension/ /
