package communicator_test

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/netlab"
)

// In a lab, hosts 0 to 2 have the shards, 3 the watcher and 4 the crew.
const readerHost = 5

// labFleet is three shards and a crew, each process in a network namespace of its own.
func labFleet(t *testing.T, drills ...string) (*netlab.Lab, *fleet, crew) {
	lab, err := netlab.New(readerHost+1, netlab.Link{Rate: 10e9})
	if errors.Is(err, netlab.ErrUnavailable) {
		t.Skip(err)
	}
	check(t, err)
	t.Cleanup(func() { check(t, lab.Close()) })
	f := newFleet(t, 2)
	f.settings = append(f.settings, "INSECURE=1")
	f.start = func(number int, cmd *exec.Cmd) error { return lab.Hosts[number].Start(cmd) }
	f.form("BIND="+lab.Hosts[0].Addr.String()+":7946", "", "")
	return lab, f, f.train(drills...)
}

func hostOf(lab *netlab.Lab, p *process) int {
	return slices.IndexFunc(lab.Hosts, func(h *netlab.Host) bool { return strings.HasPrefix(p.addr, h.Addr.String()+":") })
}

// hostsBut returns all hosts but some.
func hostsBut(lab *netlab.Lab, some ...int) (rest []int) {
	for host := range lab.Hosts {
		if !slices.Contains(some, host) {
			rest = append(rest, host)
		}
	}
	return rest
}

func TestNetworkSplits(t *testing.T) {
	fullOnly(t, "each split lasts seconds")
	t.Parallel()
	atOnce(t, map[string]func(*testing.T){
		"each shard in turn":  testEveryShardIsCutOffInTurn,
		"minority":            testMinorityServesNothing,
		"leader and follower": func(t *testing.T) { testCutBetweenTwoShards(t, true) },
		"two followers":       func(t *testing.T) { testCutBetweenTwoShards(t, false) },
	})
}

func testEveryShardIsCutOffInTurn(t *testing.T) {
	lab, f, c := labFleet(t, "async", "adam")
	for host, victim := range f.shards { // the founder, which leads, first
		f.wantShared()
		lab.Cut(host, hostsBut(lab, host)...)
		f.lose(victim)
		c.goesOn()
		f.settle()
		lab.Heal()
		f.regain(victim)
	}
	f.wantShared()
	c.goesOn()
	c.stop()
}

// The leader and a reader are on one side, and all else on the other.
func testMinorityServesNothing(t *testing.T) {
	lab, f, c := labFleet(t, "async")
	reader, victim := f.spawn("reader", "JOB=async"), f.find(leads)
	host := hostOf(lab, victim)
	reader.ask("read")
	majority := hostsBut(lab, host, readerHost)
	lab.Cut(host, majority...)
	lab.Cut(readerHost, majority...)
	f.lose(victim)
	c.goesOn()
	f.settle()
	c.goesOn()
	c.stop()

	must(reader.stdin.Write([]byte("read\n")))
	f.log.await(t, `--restore\"" process=reader`)
	lab.Heal()
	// The crew had stopped before the first of these reads began, so they must agree.
	if during, after := reader.answer(), reader.ask("read"); during != after {
		t.Fatalf("a read in the minority showed %s, and a later one %s", during, after)
	}
	f.regain(victim)
	f.wantShared()
}

// Both shards still reach the third and the trainers, so neither need be given up.
func testCutBetweenTwoShards(t *testing.T, withLeader bool) {
	lab, f, c := labFleet(t, "async", "adam")
	f.wantShared()
	leader := hostOf(lab, f.find(leads))
	a, b := (leader+1)%3, (leader+2)%3
	if withLeader {
		b = leader
	}
	f.note("cutting hosts ", a, " and ", b)
	lab.Cut(a, b)
	for began := time.Now(); time.Since(began) < 10*time.Second; { // for longer than any silence is borne
		c.goesOn()
	}
	f.note("healing")
	lab.Heal()
	c.goesOn()
	f.await("every partition has two copies", mended)
	c.goesOn()
	c.stop()
}
