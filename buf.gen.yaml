version: v2
plugins:
  # Run from this module, so that the code matches the runtime in go.mod.
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: module=github.com/braid-ml/braid
  - local: protoc-gen-go-vtproto
    out: .
    opt: [module=github.com/braid-ml/braid, features=marshal+unmarshal+size]
