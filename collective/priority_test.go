package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/internal/netlab"
)

// overtake says whether a tensor of the priority args[0] ended before a large one that had begun to move.
func overtake(ctx context.Context, g *collective.Group, args []string) error {
	var priority int
	if _, err := fmt.Sscan(args[0], &priority); err != nil {
		return err
	}
	large := collective.AllreduceAsync(g, "large", input(g.Rank(), 3<<20), collective.Sum)
	if err := collective.Barrier(ctx, g); err != nil {
		return err
	}
	// It is too large to ride with its intents, which always go first.
	small := input(g.Rank(), 50_000)
	err := collective.Allreduce(ctx, g, "small", small, collective.Sum, collective.WithPriority(priority))
	// A second round trip lets the large one's last segments land, if the small one was behind them.
	err = errors.Join(err, collective.Allreduce(ctx, g, "small", make([]float32, 200_000), collective.Sum, collective.WithPriority(priority)))
	select {
	case <-large.Done():
		fmt.Println("overtook: false")
	default:
		fmt.Println("overtook: true")
	}
	sum, failure := large.Wait(ctx)
	return errors.Join(err, failure, same(small, sumOfInputs(2, len(small))), same(sum, sumOfInputs(2, 3<<20)))
}

func TestPriorityOvertakesOnASlowLink(t *testing.T) {
	lab, err := netlab.New(2, netlab.Link{Rate: 100e6, RoundTrip: 2 * time.Millisecond})
	if errors.Is(err, netlab.ErrUnavailable) {
		t.Skip(err)
	}
	must(t, err)
	defer lab.Close()
	for priority, want := range []string{"overtook: false", "overtook: true"} {
		var all []process
		for rank, host := range lab.Hosts {
			p := newProcess([]string{
				fmt.Sprint("BRAID_RANK=", rank), "BRAID_SIZE=2", fmt.Sprint("RANK_HOST=", rank), "BRAID_INSECURE=1",
				fmt.Sprintf("BRAID_BIND=%v:%d", host.Addr, 7000+priority), fmt.Sprintf("BRAID_SEEDS=%v:%d", lab.Hosts[0].Addr, 7000+priority),
			}, "overtake", fmt.Sprint(priority))
			must(t, host.Start(p.Cmd))
			p.reap(t)
			all = append(all, p)
		}
		for _, p := range all {
			must(t, same([]string{p.await(t, "ended:"), p.await(t, "overtook")}, []string{"ended: <nil>", want}))
		}
	}
}
