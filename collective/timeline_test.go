package collective_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

// spans counts, for each rank, the events of a trace whose names have a phrase.
func spans(t *testing.T, path, phrase string, size int) []int {
	t.Helper()
	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			Pid      int
		}
	}
	text, err := os.ReadFile(path)
	must(t, err, json.Unmarshal(text, &trace))
	counts := make([]int, size)
	for _, e := range trace.TraceEvents {
		if e.Ph == "X" && strings.Contains(e.Name, phrase) {
			counts[e.Pid]++
		}
	}
	return counts
}

func TestATimelineHasAllRanksAndTheCommunicator(t *testing.T) {
	c, err := communicator.New(communicator.Config{Logger: quiet})
	must(t, err)
	w, err := c.Dense("weights", make([]float32, 4), optim.SGD{Rate: 1})
	must(t, err, c.Start(t.Context()))
	defer func() { must(t, c.Stop(t.Context())) }()
	group, folder := form(t, 3), t.TempDir()
	for _, file := range []string{"first.json", "second.json"} {
		path := filepath.Join(folder, file)
		group.each(t, func(ctx context.Context, g *collective.Group) error {
			sum := func(name string) error { return collective.Allreduce(ctx, g, name, []int{1}, collective.Sum) }
			err := errors.Join(sum("outside"), g.StartTimeline(ctx, path), fails(g.StartTimeline(ctx, path), collective.ErrInvalid, "is running"), sum("</in>"))
			if g.Rank() == 0 {
				err = errors.Join(err, w.Push(ctx, make([]float32, 4)))
			}
			return errors.Join(err, sum("</in>"), g.StopTimeline(ctx), sum("outside"))
		})
		must(t, same(spans(t, path, `Allreduce "</in>"`, 3), []int{4, 4, 4}), same(spans(t, path, "outside", 3), []int{0, 0, 0}),
			same(spans(t, path, `"weights"`, 3)[:1], []int{1}))
	}
}

func TestATimelineThatGoesWrong(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	form(t, 2).each(t, func(ctx context.Context, g *collective.Group) error {
		return errors.Join(
			fails(g.StopTimeline(ctx), collective.ErrInvalid, "call StartTimeline"),
			fails(g.StartTimeline(ctx, filepath.Join(path, "none", "x")), collective.ErrInvalid, "on rank 0", "a folder that exists"),
			g.StartTimeline(ctx, path), works(ctx, g), g.Close())
	})
	must(t, same(spans(t, path, "works", 2), []int{2, 0}))
}

func TestATimelineShowsAStallAndOutlivesAReform(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	form(t, 2).each(t, func(ctx context.Context, g *collective.Group) error {
		err := errors.Join(g.StartTimeline(ctx, path), works(ctx, g), g.Reform(ctx), works(ctx, g))
		if g.Rank() == 1 {
			collective.AllreduceAsync(g, "lonely", []int{1}, collective.Sum)
		}
		return errors.Join(err, g.StopTimeline(ctx))
	})
	must(t, same(spans(t, path, "works", 2), []int{4, 4}), same(spans(t, path, `"lonely", unfinished`, 2), []int{0, 1}))
}
