package ranks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/internal/netlab"
)

const smallBytes, largeBytes = 256 << 10, 32 << 20

func slowLinks(ctx context.Context, b *race.Bench) error {
	for _, ranks := range []int{2, 4} {
		for _, trip := range []time.Duration{time.Millisecond, 10 * time.Millisecond} {
			if err := onLink(ctx, b, ranks, netlab.Link{Rate: 100e6, RoundTrip: trip}); err != nil {
				return err
			}
		}
	}
	return nil
}

// newLab skips the part for a user who may not make one.
func newLab(hosts int, link netlab.Link) (*netlab.Lab, error) {
	lab, err := netlab.New(hosts, link)
	if errors.Is(err, netlab.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", race.ErrSkip, err)
	}
	return lab, err
}

func onLink(ctx context.Context, b *race.Bench, ranks int, link netlab.Link) error {
	lab, err := newLab(ranks, link)
	if err != nil {
		return err
	}
	defer lab.Close()
	p := across(fmt.Sprintf("%d ranks, %v", ranks, link.RoundTrip), lab)
	large, err := p.run(ctx, 1, rankCommand(ctx, b, "allreduce", largeBytes)...)
	if err != nil {
		return err
	}
	small, err := p.run(ctx, 2, rankCommand(ctx, b, "overtake", smallBytes, largeBytes)...)
	if err != nil {
		return err
	}
	// Each rank must send all but its own share twice. Packets' headers count against braid.
	bound := 2 * float64(ranks-1) / float64(ranks) * largeBytes * 8 / link.Rate
	b.Speed(race.Size(largeBytes)+", "+p.name, race.Of("braid", large...), race.Of("The link's bound", bound), race.AtLeast(0.9))
	b.Ratio("An urgent "+race.Size(smallBytes)+", "+p.name, race.Seconds,
		race.Of("braid", small[0]), race.Of("The rest of the large one", small[1]), race.AtMost(0.25))
	return nil
}
