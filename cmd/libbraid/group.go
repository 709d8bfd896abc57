package main

// #include "braid.h"
import "C"

import (
	"context"

	"github.com/braid-ml/braid/collective"
)

const aGroup = "a group"

type group struct {
	*collective.Group
	// commits has no values, which the caller keeps itself.
	commits collective.State
}

func (g *group) Stop(ctx context.Context) error { return closing(ctx, g.Close) }

func (g *group) resume(ctx context.Context, rank, size int) error { return g.Resume(ctx, rank, size) }

func (g *group) place() map[string]any {
	return map[string]any{
		"rank": g.Rank(), "size": g.Size(), "local_rank": g.LocalRank(), "local_size": g.LocalSize(),
		"cross_rank": g.CrossRank(), "cross_size": g.CrossSize(), "homogeneous": g.Homogeneous(),
	}
}

//export go_init
func go_init(settings *C.char, out *C.braid_handle, call *C.braid_call) C.int {
	return launch(settings, out, call, func(ctx context.Context, config collective.Config) (*group, error) {
		g, err := collective.Init(ctx, config)
		return &group{Group: g}, err
	})
}

//export go_subgroup
func go_subgroup(handle C.braid_handle, members *C.int64_t, count C.int64_t, out *C.braid_handle) C.int {
	return on(handle, aGroup, nil, func(g *group) error {
		var a arguments
		ranks := view[int](&a, "the ranks", members, count)
		if need(&a, "the new handle", out); a.err != nil {
			return a.err
		}
		sub, err := g.Subgroup(ranks...)
		if err == nil {
			give(out, &group{Group: sub})
		}
		return err
	})
}

//export go_check_arrivals
func go_check_arrivals(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, aGroup, call, func(g *group) error {
		return slowly(call, func(ctx context.Context) error { return g.commits.Commit(ctx, g.Group) })
	})
}

//export go_reform
func go_reform(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, aGroup, call, func(g *group) error { return slowly(call, g.Reform) })
}

//export go_start_timeline
func go_start_timeline(handle C.braid_handle, path *C.char, call *C.braid_call) C.int {
	return named(handle, aGroup, path, call, (*group).StartTimeline)
}

//export go_stop_timeline
func go_stop_timeline(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, aGroup, call, func(g *group) error { return slowly(call, g.StopTimeline) })
}
