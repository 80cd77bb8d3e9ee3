FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl && rm -r /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/covey covey
COPY --from=build /source/target/release/covey /usr/local/bin/covey
USER covey
WORKDIR /var/lib/covey
VOLUME /var/lib/covey
# Beyond loopback, a new database needs COVEY_PASSWORD.
ENV COVEY_LISTEN=0.0.0.0:5433 COVEY_HTTP_LISTEN=0.0.0.0:8433
EXPOSE 5433 8433
HEALTHCHECK CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8433/health/ready"]
ENTRYPOINT ["covey"]
CMD ["serve"]
