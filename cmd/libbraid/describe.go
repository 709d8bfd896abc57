package main

// #include "braid.h"
import "C"

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/bridge"
	"github.com/braid-ml/braid/internal/mesh"
	"github.com/braid-ml/braid/internal/protocol"
)

//export go_describe
func go_describe(handle C.braid_handle, what *C.char, out *C.braid_bytes, call *C.braid_call) C.int {
	return enter(call, func() error {
		object, err := bridge.Get[any](int64(handle), "an object")
		if err != nil && handle != 0 {
			return err
		}
		var a arguments
		if need(&a, "the output", out); a.err != nil {
			return a.err
		}
		what := C.GoString(what)
		answer := func(value any, err error) error {
			if err != nil {
				return err
			}
			text, err := json.Marshal(value)
			lend(out, text)
			return err
		}
		if value, ok := known(object)[what]; ok {
			return answer(value(), nil)
		}
		if ask, ok := questions(object)[what]; ok {
			return slowly(call, func(ctx context.Context) error { return answer(ask(ctx)) })
		}
		return bridge.Invalid("handle %d has no description %q; braid.h lists those of each kind", handle, what)
	})
}

type reporter interface {
	Report(name string, value float64) error
}

//export go_report
func go_report(handle C.braid_handle, name *C.char, value C.double) C.int {
	return on(handle, "a communicator or a group", nil, func(r reporter) error { return r.Report(C.GoString(name), float64(value)) })
}

func fact[T any](get func() T) func() any { return func() any { return get() } }

func constants() any {
	return map[string]any{"max_tensors": mesh.MaxTensors, "size_variables": protocol.SizeVariables}
}

// known has the descriptions that need no waiting.
func known(object any) map[string]func() any {
	switch o := object.(type) {
	case nil:
		return map[string]func() any{"constants": constants}
	case *trainer:
		return map[string]func() any{
			"running": fact(o.IsRunning), "ledger": fact(o.Ledger), "traffic": fact(o.Traffic), "staleness": fact(o.Staleness), "peers": fact(o.Peers),
		}
	case variable:
		return map[string]func() any{"staleness": fact(o.Staleness)}
	case *actors.Shard:
		return map[string]func() any{"addr": fact(o.Addr), "peers": fact(o.Peers)}
	case seed:
		return map[string]func() any{"addr": fact(o.Addr)}
	case *group:
		return map[string]func() any{"place": fact(o.place)}
	}
	return nil
}

type question func(context.Context) (any, error)

func asking[T any](ask func(context.Context) (T, error)) question {
	return func(ctx context.Context) (any, error) { return ask(ctx) }
}

func questions(object any) map[string]question {
	switch o := object.(type) {
	case *trainer:
		return map[string]question{"job": o.job, "status": asking(o.Status)}
	case *dense:
		return map[string]question{"length": length(o, o.Len)}
	case *table:
		return map[string]question{"length": length(o, o.Dim)}
	case *communicator.Data:
		return map[string]question{"progress": asking(o.Progress)}
	case *actors.Shard:
		return map[string]question{"status": asking(o.Status), "end": ending(o)}
	}
	return nil
}

func (t *trainer) job(ctx context.Context) (any, error) {
	job, err := t.Job(ctx)
	return map[string]any{
		"name": job.Name, "step": job.Step, "run": job.Run, "resumed": job.Resumed, "trainers": job.Trainers,
		"variables": append([]string{}, job.Variables...), "published": append([]string{}, job.Published...),
	}, err
}

// length registers a variable that was opened by name alone, by a pull of nothing.
func length(v variable, get func() int) question {
	return func(ctx context.Context) (any, error) {
		if get() == 0 {
			if err := v.pull(ctx, nil, nil); get() == 0 {
				return nil, err
			}
		}
		return get(), nil
	}
}

func ending(s *actors.Shard) question {
	return func(ctx context.Context) (any, error) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.Done():
		}
		if err := s.Err(); !errors.Is(err, communicator.ErrStopped) {
			return nil, err
		}
		return true, nil
	}
}
