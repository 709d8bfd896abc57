package sim

import (
	"flag"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// raced says that the race detector slows the tests down.
var raced bool

var (
	seed  = flag.Uint64("seed", 0, "replay this seed, with its log")
	first = flag.Uint64("first", 1, "the first seed to run")
	seeds = flag.Uint64("seeds", 0, "how many seeds to run; by default 300, or 10,000 with BRAID_FULL=1")
)

func TestSeeds(t *testing.T) {
	if *seed != 0 {
		if _, err := Run(*seed, t.Output()); err != nil {
			t.Fatal(err)
		}
		return
	}
	count := *seeds
	switch {
	case count > 0:
	case os.Getenv("BRAID_FULL") != "":
		count = 10_000
	case raced:
		count = 20 // one goroutine has no races
	default:
		count = 300
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // a run keeps little, and makes much
	var next, failed, lost, answers, took atomic.Int64
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for seed := uint64(next.Add(1)); seed <= count && failed.Load() < 5; seed = uint64(next.Add(1)) {
				seed += *first - 1
				result, err := Run(seed, nil)
				if err != nil {
					failed.Add(1)
					t.Errorf("-seed %d: %v", seed, err)
				}
				if result.Lost {
					lost.Add(1)
				}
				answers.Add(int64(result.Answers))
				took.Add(int64(result.Took))
			}
		})
	}
	wg.Wait()
	t.Logf("%d seeds: %v simulated, %d answers checked, %d jobs lost loudly to several deaths at once",
		count, time.Duration(took.Load()).Round(time.Second), answers.Load(), lost.Load())
}

func TestASeedReplays(t *testing.T) {
	for seed := range uint64(10) {
		once, _ := Run(seed, nil)
		if again, _ := Run(seed, nil); again != once || once.Answers == 0 {
			t.Errorf("seed %d gave %+v, and then %+v", seed, once, again)
		}
	}
}

func TestAThousandNodes(t *testing.T) {
	shards, trainers := 5, 45
	if os.Getenv("BRAID_FULL") != "" {
		shards, trainers = 32, 968
	}
	scale, err := Measure(shards, trainers)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%d shards and %d trainers converge in %v, and pass a barrier in %v", shards, trainers, scale.Converged.Round(time.Millisecond), scale.Barrier)
	t.Logf("control traffic: %.0f kB/s at the leader, %.0f B/s at a trainer, %.0f kB/s in all", scale.Leader/1e3, scale.Trainer, scale.Cluster/1e3)
	t.Logf("the leader's death pauses training for %v, and is repaired in %v", scale.Paused, scale.Repaired)
	if scale.Paused > afterKill {
		t.Error("the pause is over", afterKill)
	}
}
