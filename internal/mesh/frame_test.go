package mesh

import (
	"math/rand/v2"
	"testing"
)

func TestFramesLeaveByPriorityThenAgeWithResultsFirst(t *testing.T) {
	want := []urgency{
		{priority: 2, op: 9, lane: partLane, number: 8},
		{op: 1, lane: resultLane, number: 6},
		{op: 1, lane: resultLane, number: 7},
		{op: 1, lane: partLane, number: 3},
		{op: 2, lane: resultLane, number: 2},
		{priority: -1, op: 0, lane: resultLane, number: 1},
	}
	for seed := range uint64(20) {
		var q queue
		for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(want)) {
			q.push(&frame{urgency: want[i]})
		}
		for i, u := range want {
			if got := q.pop().urgency; got != u {
				t.Fatalf("frame %d is %+v, want %+v", i, got, u)
			}
		}
	}
}
