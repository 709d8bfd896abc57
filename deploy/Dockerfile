# From the root of a checkout:
#   docker build -f deploy/Dockerfile --build-arg VERSION=0.1.0 -t braid:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN mkdir -p -m 1777 /out/tmp && CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/braid-ml/braid/internal/cli.release=$VERSION" -o /out/usr/local/bin/braid ./cmd/braid

# The binary is static. Trainers keep large data in /tmp.
FROM scratch
COPY --from=build /out /
USER 65532:65532
EXPOSE 7946/tcp 7946/udp
ENTRYPOINT ["/usr/local/bin/braid"]
