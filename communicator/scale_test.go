package communicator_test

import (
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestSixtyFourProcessesTrain(t *testing.T) {
	fullOnly(t, "it starts 64 processes")
	const shards, trainers, pushes = 32, 32, 50
	began := time.Now()
	f := newFleet(t, 2).form(make([]string, shards)...)
	var pushers []*process
	for i := range trainers {
		pushers = append(pushers, launch(t, exec.Command(os.Args[0]), "trainer", "SEEDS="+f.shards[i%shards].addr))
	}
	for _, p := range pushers {
		p.answer()
	}
	t.Log("all have joined after", time.Since(began))
	for _, p := range pushers {
		must(fmt.Fprintln(p.stdin, pushes))
	}
	for _, p := range pushers {
		if said := p.answer(); said != fmt.Sprint(pushes, 0) {
			t.Fatalf("a trainer's applied and unconfirmed pushes are %s", said)
		}
	}
	last := started(t, f.config())
	wantAll(t, values(t, dense(last, "w", 4)), -trainers*pushes)
	eventually(t, "gossip shows every process", func() bool {
		return count(last.Peers(), "shard") == shards && count(last.Peers(), "trainer") > trainers
	})
	f.train("adam").stop()
	f.wantShared()
	f.wantNoFalseLoss()
}

const saturation = time.Minute

// runHog keeps four threads busy for each core, until its input ends.
func runHog() error {
	threads := 4 * runtime.NumCPU()
	runtime.GOMAXPROCS(threads)
	for range threads {
		go func() {
			for x := 1.0; x > 0; {
				x = math.Sqrt(x + 1)
			}
		}()
	}
	fmt.Println("busy")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func TestSaturatedCPUsCauseNoFailover(t *testing.T) {
	fullOnly(t, "it takes every core for a minute")
	f := threeShards(t)
	c, leader := f.train("async", "adam"), f.find(leads)
	hog := f.spawn("hog")
	for began := time.Now(); time.Since(began) < saturation; {
		c.goesOn()
	}
	hog.stop()
	f.wantNoFalseLoss()
	if f.find(leads) != leader || strings.Contains(f.log.String(), "now runs the coordinator") {
		t.Fatal("there was an election")
	}
	c.stop()
}
