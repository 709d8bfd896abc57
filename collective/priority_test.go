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

// overtake says whether a tensor of the priority args[0] ended before a smaller one that had begun to move.
// Were the two to share the link evenly, the smaller would win.
func overtake(ctx context.Context, g *collective.Group, args []string) error {
	var priority int
	if _, err := fmt.Sscan(args[0], &priority); err != nil {
		return err
	}
	const n = 3 << 19
	second := input(g.Rank(), n)
	first := collective.AllreduceAsync(g, "first", input(g.Rank(), n*2/3), collective.Sum)
	err := collective.Barrier(ctx, g)
	err = errors.Join(err, collective.Allreduce(ctx, g, "second", second, collective.Sum, collective.WithPriority(priority)))
	select {
	case <-first.Done():
		fmt.Println("overtook: false")
	default:
		fmt.Println("overtook: true")
	}
	sum, failure := first.Wait(ctx)
	return errors.Join(err, failure, same(second, sumOfInputs(2, n)), same(sum, sumOfInputs(2, n*2/3)))
}

func TestPriorityOvertakesOnASlowLink(t *testing.T) {
	lab, err := netlab.New(2, netlab.Link{Rate: 100e6, RoundTrip: 2 * time.Millisecond})
	if errors.Is(err, netlab.ErrUnavailable) {
		t.Skip(err)
	}
	must(t, err)
	defer lab.Close()
	for priority, want := range []string{"overtook: false", "overtook: true"} { // at priorities 0 and 1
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
