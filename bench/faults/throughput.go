package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const leastRatio = 0.5

type operation func(*trainer, context.Context) error

var workloads = []struct {
	name string
	op   operation
}{
	{"dense PushPull, 4 MB", (*trainer).pushDense},
	{"table push, 4096 rows", (*trainer).pushRows},
	{"table pull, 4096 rows", (*trainer).pullRows},
}

func throughput(ctx context.Context) (missed []string, err error) {
	fmt.Printf("\nCalls a second, with 1 replica and with 2; the last ratio is of calls for a second of CPU\n%8s %22s %8s %8s %6s %6s %6s\n",
		"link", "call", "1", "2", "ratio", "target", "by CPU")
	for _, link := range []struct{ name, transport string }{{"TCP", "tcp"}, {"one host", ""}} {
		m, err := compare(ctx, link.name, link.transport)
		if err != nil {
			return nil, err
		}
		missed = append(missed, m...)
	}
	return missed, nil
}

// compare needs two clusters, since the number of replicas is the whole cluster's.
// They take turns, and a ratio is the median of those of neighbouring turns.
func compare(ctx context.Context, link, transport string) (missed []string, err error) {
	var clusters [2]*cluster
	for i := range clusters {
		if clusters[i], err = startCluster(ctx, i+1, transport, 1<<20); err != nil {
			return nil, err
		}
		defer clusters[i].close()
	}
	for _, w := range workloads {
		var rates [2][]float64
		var ratios, cpuRatios []float64
		for round := range *rounds + 1 {
			var rate, byCPU [2]float64
			for i, c := range clusters {
				if rate[i], byCPU[i], err = c.takeTurn(ctx, w.op); err != nil {
					return nil, err
				}
			}
			if round > 0 { // the first warms up
				rates[0], rates[1] = append(rates[0], rate[0]), append(rates[1], rate[1])
				ratios, cpuRatios = append(ratios, rate[1]/rate[0]), append(cpuRatios, byCPU[1]/byCPU[0])
			}
		}
		ratio := median(ratios)
		fmt.Printf("%8s %22s %8.0f %8.0f %6.2f %6.2f %6.2f\n", link, w.name, median(rates[0]), median(rates[1]), ratio, leastRatio, median(cpuRatios))
		if ratio < leastRatio {
			missed = append(missed, fmt.Sprintf("%s (%s) keeps %.2f of its throughput with 2 replicas; the target is %v", w.name, link, ratio, leastRatio))
		}
	}
	return missed, errors.Join(clusters[0].audit(ctx), clusters[1].audit(ctx))
}

// takeTurn has all trainers repeat op, and returns their calls for a second of time, and of CPU.
func (c *cluster) takeTurn(ctx context.Context, op operation) (rate, byCPU float64, err error) {
	before, err := c.cpu()
	if err != nil {
		return 0, 0, err
	}
	var calls atomic.Int64
	var g errgroup.Group
	began := time.Now()
	for _, t := range c.trainers {
		g.Go(func() (err error) {
			for n := 0; err == nil && (n < 2 || time.Since(began) < *turn); n++ {
				err = op(t, ctx)
				calls.Add(1)
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return 0, 0, err
	}
	took := time.Since(began)
	after, err := c.cpu()
	return float64(calls.Load()) / took.Seconds(), float64(calls.Load()) / (after - before).Seconds(), err
}
