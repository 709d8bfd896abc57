package communicator_test

import (
	"fmt"
	"slices"
	"testing"
)

// Over TCP an answer borrows the shard's values. One that waits for the backup must not show the pushes that come meanwhile.
func TestEachAnswerShowsItsOwnPushLast(t *testing.T) {
	const trainers, pushes, n = 3, 50, 1 << 16
	t.Setenv("BRAID_TRANSPORT", "tcp")
	f := newFleet(t, 2)
	f.env = []string{"BRAID_TRANSPORT=tcp"}
	f.form("", "", "")
	var seen [trainers * pushes]float32
	var results []<-chan error
	start := make(chan struct{})
	for i := range trainers {
		c := trainer(t, f.config())
		w := dense(c, "w", n)
		check(t, c.Start(t.Context()))
		results = append(results, later(func() error {
			<-start
			for j := range pushes {
				v := filled(n, 1)
				if err := w.PushPull(t.Context(), v, v); err != nil {
					return err
				}
				if seen[i*pushes+j] = -v[0]; v[n-1] != v[0] {
					return fmt.Errorf("an answer runs from %v to %v", v[0], v[n-1])
				}
			}
			return nil
		}))
	}
	f.settle()
	close(start)
	for _, result := range results {
		check(t, <-result)
	}
	for i, count := range slices.Sorted(slices.Values(seen[:])) {
		if count != float32(i+1) {
			t.Fatalf("no answer showed exactly %d pushes", i+1)
		}
	}
}
