# Builds the hyperkube image from source, for those who have a daemon and no Go:
#
#   docker build -t hyperkube .
#
# It holds the same files as the image that `make release` writes. BUILDER needs Go, make and tar.
ARG BUILDER=golang:1.26
FROM --platform=$BUILDPLATFORM ${BUILDER} AS build
ARG TARGETARCH
ARG HYPERPACK_MIRROR
ARG GOPROXY
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/root/.cache --mount=type=cache,target=/go/pkg/mod \
    if [ ! -e hyperpack.yaml ]; then echo "platforms: [linux/$TARGETARCH]" >hyperpack.yaml; fi && \
    make release ARGS="--only image/hyperkube --platform linux/$TARGETARCH"
# manifest.json lists the layers from the bottom up.
RUN mkdir /archive /rootfs && \
    tar -C /archive -xf dist/bin/linux/$TARGETARCH/hyperkube.tar && \
    for layer in $(sed 's/.*"Layers"://' /archive/manifest.json | grep -o 'blobs/sha256/[0-9a-f]*'); do \
        tar -C /rootfs -xpf /archive/$layer || exit; \
    done

FROM scratch
COPY --from=build /rootfs /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["/usr/local/bin/hyperkube"]
