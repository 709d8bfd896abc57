package main

// #include "braid.h"
import "C"

import (
	"context"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/internal/meet"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/secure"
)

// launch starts a node from its settings.
func launch[S, T any](settings *C.char, out *C.braid_handle, call *C.braid_call, start func(context.Context, S) (T, error)) C.int {
	return enter(call, func() error {
		var config S
		if err := configure(settings, &config, out); err != nil {
			return err
		}
		return slowly(call, func(ctx context.Context) error {
			node, err := start(ctx, config)
			if err == nil {
				give(out, node)
			}
			return err
		})
	})
}

//export go_serve
func go_serve(settings *C.char, out *C.braid_handle, call *C.braid_call) C.int {
	return launch(settings, out, call, actors.StartShard)
}

//export go_drain
func go_drain(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, "a shard", call, func(s *actors.Shard) error { return slowly(call, s.Drain) })
}

type seed struct{ *meet.Seed }

func (s seed) Stop(ctx context.Context) error { return closing(ctx, s.Close) }

type seedSettings struct {
	Bind, Advertise, Secret string
	Certificates            actors.Certificates
	Insecure                bool
}

//export go_seed
func go_seed(settings *C.char, out *C.braid_handle, call *C.braid_call) C.int {
	return launch(settings, out, call, func(ctx context.Context, s seedSettings) (seed, error) {
		network := membership.Network{Bind: s.Bind, Advertise: s.Advertise, Insecure: s.Insecure}
		security := secure.ConfigOf(s.Secret, s.Certificates)
		started, err := meet.StartSeedAt(ctx, network, security, nil)
		return seed{started}, err
	})
}
