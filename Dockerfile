FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -ldflags="-s -w -X main.stampedVersion=$VERSION" -o /kaiwo ./cmd/kaiwo

# The operator talks only to the API server, whose CA comes with the pod, so it needs no other file.
FROM scratch
COPY --from=build /kaiwo /kaiwo
COPY LICENSE /LICENSE
USER 65532:65532
ENTRYPOINT ["/kaiwo"]
