package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

var sizes = []int{4, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10} // KB

func dense(ctx context.Context) (missed []string, err error) {
	shard, err := startServer("shard")
	if err != nil {
		return nil, err
	}
	defer shard.stop()
	echoer, err := startServer("echo")
	if err != nil {
		return nil, err
	}
	defer echoer.stop()

	fmt.Printf("\nDense PushPull, µs; ratios are to the faster echo\n%8s %10s %10s %10s %6s %10s %6s\n",
		"size", "echo", "streamed", "TCP", "ratio", "one host", "ratio")
	for _, kb := range sizes {
		t, err := denseTimes(ctx, shard, echoer, kb<<10)
		if err != nil {
			return nil, err
		}
		best := float64(min(t[0], t[1]))
		tcp, shared := float64(t[2])/best, float64(t[3])/best
		fmt.Printf("%5d KB %10d %10d %10d %6.2f %10d %6.2f\n",
			kb, t[0].Microseconds(), t[1].Microseconds(), t[2].Microseconds(), tcp, t[3].Microseconds(), shared)
		if kb >= 256 && tcp > 2 {
			missed = append(missed, fmt.Sprintf("%d KB over TCP takes %.2f times the echo; the target is 2", kb, tcp))
		}
		if kb >= 256 && shared >= 1 {
			missed = append(missed, fmt.Sprintf("%d KB on one host takes %.2f times the echo; the target is under 1", kb, shared))
		}
	}
	return missed, nil
}

// denseTimes returns the times of the two echoes, and of PushPull on each link.
func denseTimes(ctx context.Context, shard, echoer *server, size int) (_ []time.Duration, err error) {
	var contenders []func() error
	for _, streamed := range []bool{false, true} {
		e, dialErr := dialEcho(echoer.addr, size, streamed)
		if dialErr != nil {
			return nil, dialErr
		}
		defer func() {
			if e.conn.Close(); err == nil && !bytes.Equal(e.out, e.back) {
				err = errors.New("the echo returned other bytes")
			}
		}()
		contenders = append(contenders, e.roundTrip)
	}
	for _, link := range links {
		c, joinErr := join(ctx, shard, fmt.Sprint("dense", size), link.transport)
		if joinErr != nil {
			return nil, joinErr
		}
		grad, values := slices.Repeat([]float32{1}, size/4), make([]float32, size/4)
		defer func() { err = errors.Join(err, c.Stop(ctx), movedBy(values, c.Ledger())) }()
		w, declareErr := c.Dense("w", values, optim.SGD{Rate: 1})
		if declareErr != nil {
			return nil, declareErr
		}
		contenders = append(contenders, func() error { return w.PushPull(ctx, grad, values) })
	}
	return race(contenders...)
}

// movedBy checks values that began at 0 and had 1 subtracted by each push.
func movedBy(values []float32, ledger communicator.Ledger) error {
	want := -float32(ledger.Accepted)
	if low, high := slices.Min(values), slices.Max(values); low != want || high != want {
		return fmt.Errorf("values run from %v to %v after %d pushes, want %v", low, high, ledger.Accepted, want)
	}
	return nil
}
