# The image:            docker build --tag=localhost/regent:0.1.0 .
# The release archive:  docker build --target=archive --output=dist .

# Needs Rust, a C compiler and a static glibc of 2.34 or later.
ARG BUILDER=rust:1.95-bookworm
# Needs nothing, since the program is static.
ARG RUNTIME=scratch

# The manifests with empty crates. Cargo would look for the files of the tests, benchmarks and examples.
FROM ${BUILDER} AS manifests
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN sed -Ei '/^\[\[(test|bench|example)\]\]/,/^$/d' Cargo.toml \
    && rm -r crates/*/src \
    && for crate in . crates/*; do mkdir "$crate/src" && echo '//! Empty.' >"$crate/src/lib.rs"; done

FROM ${BUILDER} AS build
ARG PROFILE=release
ENV RUSTFLAGS="-C target-feature=+crt-static"
WORKDIR /src

# The dependencies alone, so that this layer outlives a change to the source. Naming a target keeps RUSTFLAGS off the
# macros, which cannot be static.
COPY --from=manifests /src .
RUN cargo build --locked --package=kube-regent --lib --profile="$PROFILE" --target=host-tuple

COPY crates crates
COPY src src
# Cargo goes by timestamps, and the real files may be older than the empty ones.
RUN touch src/lib.rs crates/*/src/lib.rs \
    && cargo install --locked --path=. --profile="$PROFILE" --target=host-tuple --no-track --root=/out/usr/local \
    && ln -s regent /out/usr/local/bin/kube-controller-manager \
    && ln -s usr/local/bin/regent /out/go-runner \
    && install -D --mode=644 --target-directory=/out/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt

FROM build AS pack
ARG PROFILE=release
COPY .ci/release .ci/
COPY LICENSE README.md ./
COPY charts charts
COPY docs docs
COPY manifests manifests
RUN .ci/release /dist

FROM scratch AS archive
COPY --from=pack /dist /

FROM ${RUNTIME}
ARG VERSION=0.1.0
ARG REVISION=unknown
LABEL org.opencontainers.image.title="Regent" \
      org.opencontainers.image.description="A Kubernetes controller manager" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"
COPY --from=build /out /
COPY LICENSE /usr/share/doc/regent/LICENSE
# No USER, as in kube-controller-manager's image: kubeadm names none, and only root can read its keys.
ENV PATH=/usr/local/bin
EXPOSE 10257
ENTRYPOINT ["regent"]
