FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY . .
RUN cargo build --release --locked --bin tollhook && mkdir empty

# The C library and CA roots, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /build/target/release/tollhook /usr/local/bin/tollhook
# A new volume takes this directory's owner.
COPY --from=build --chown=65532:65532 /build/empty /var/lib/tollhook
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV TOLLHOOK_CONFIG=/etc/tollhook/tollhook.yaml
EXPOSE 8480 9480
ENTRYPOINT ["tollhook"]
CMD ["serve"]
