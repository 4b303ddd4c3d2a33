FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /build
COPY . .
RUN deploy/package/build

# `docker build --target packages --output dist .` gives the static binary and the Debian package.
FROM scratch AS packages
COPY --from=build /build/dist/tollhook /build/dist/*.deb /

FROM scratch
COPY --from=build /build/dist/image/root/ /
# A new volume takes this directory's owner.
COPY --from=build --chown=65532:65532 /build/dist/image/volume /var/lib/tollhook
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV PATH=/usr/local/bin TOLLHOOK_CONFIG=/etc/tollhook/tollhook.yaml
EXPOSE 8480 9480
ENTRYPOINT ["tollhook"]
CMD ["serve"]
