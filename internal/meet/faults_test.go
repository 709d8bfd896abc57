package meet_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/meet"
	"github.com/braid-ml/braid/internal/netlab"
)

// team starts elastic ranks, named by letters, that share a seed.
type team struct {
	t       *testing.T
	env     string
	timeout time.Duration
}

func newTeam(t *testing.T, timeout time.Duration) team {
	seed, err := meet.StartSeed(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { seed.Close() })
	return team{t, "BRAID_SEEDS=" + seed.Addr(), timeout}
}

func (m team) add(name, env string) *process {
	p := m.open(name, env)
	formAgain(p)
	return p
}

func (m team) open(name, env string) *process {
	return start(m.t, nil, m.env+" "+env, self(m.t), "elastic", name, m.timeout.String())
}

func (m team) launch(names string) (ranks []*process) {
	for rank, name := range strings.Fields(names) {
		ranks = append(ranks, m.open(name, fmt.Sprintf("BRAID_RANK=%d BRAID_SIZE=%d", rank, len(strings.Fields(names)))))
	}
	await("open", ranks...)
	formAgain(ranks...)
	await("group: "+names+"\n", ranks...)
	return ranks
}

func formAgain(ranks ...*process) {
	for _, p := range ranks {
		fmt.Fprintln(p.stdin)
	}
}

func TestKilledRanksAreDroppedAtOnce(t *testing.T) {
	t.Parallel()
	m := newTeam(t, time.Hour) // so any wait for the dead would outlast the test
	p := m.launch("a b c d")
	p[2].kill()
	await("group: a b d\n", p[0], p[1], p[3])
	p[0].kill()
	await("group: b d\n", p[1], p[3])
	e := m.add("e", "BRAID_RANK=0 BRAID_SIZE=4 BRAID_RESTART=1")
	await("group: b d e\n", p[1], p[3], e)
	p[1].kill()
	p[3].kill()
	await("group: e\n", e)
}

func TestFrozenLeaderIsDroppedAndComesBackLast(t *testing.T) {
	t.Parallel()
	const timeout = 12 * time.Second
	p := newTeam(t, timeout).launch("a b c")
	p[0].signal(syscall.SIGSTOP)
	began := time.Now()
	formAgain(p[1])
	await("group: b c\n", p[1], p[2])
	if took := time.Since(began); took < timeout/6 || took > timeout/2 {
		t.Errorf("it took %v", took)
	}
	p[0].signal(syscall.SIGCONT)
	await("group: b c a\n", p...)
	if slices.Contains(p[0].lines(), "group: a") {
		t.Error("it went on alone")
	}
}

func TestNewcomerFindsAGroupThatLostItsSeeds(t *testing.T) {
	t.Parallel()
	m := team{t, fmt.Sprintf("MASTER_ADDR=127.0.0.1 MASTER_PORT=%d", 30000+syscall.Getpid()%30000), time.Minute}
	p := m.launch("a b c d")
	for _, rank := range p[:3] {
		rank.kill()
	}
	await("group: d\n", p[3])
	await("group: d e\n", p[3], m.add("e", "BRAID_RANK=0 BRAID_SIZE=4"))
}

// threeHosts opens the ranks a, b and c, of which a is the seed, and the first few are a launcher's.
func threeHosts(t *testing.T, lab *netlab.Lab, launched int) (p []*process) {
	for rank, host := range lab.Hosts {
		env := fmt.Sprintf("BRAID_INSECURE=1 BRAID_SEEDS=192.0.2.1:7946 BRAID_BIND=%v:7946 BRAID_RANK=%d BRAID_SIZE=%d", host.Addr, rank%launched, launched)
		p = append(p, start(t, host, env, self(t), "elastic", "abc"[rank:rank+1], "6s"))
	}
	await("open", p...)
	formAgain(p[:launched]...)
	return p
}

func TestNewcomerThatSomeCannotReach(t *testing.T) {
	t.Parallel()
	lab := newLab(t, 3)
	lab.Cut(1, 2)
	p := threeHosts(t, lab, 2)
	await("group: a b\n", p[0], p[1])
	formAgain(p[2])
	await("could not connect to all its ranks", p[2])
	p[2].kill()
	if await("group: a b\n", p[0], p[1]); strings.Contains(strings.Join(p[0].lines(), " "), "error") {
		t.Error("the group failed with it")
	}
}

func TestOneSideOfASplitGoesOn(t *testing.T) {
	t.Parallel()
	lab := newLab(t, 3)
	p := threeHosts(t, lab, 3)
	await("group: a b c\n", p...)
	lab.Cut(0, 1, 2)
	formAgain(p[0], p[1])
	await("group: b c\n", p[1], p[2])
	await("ranks 1-2 of 3 neither came back nor died", p[0])
	lab.Heal()
	formAgain(p[0])
	await("group: b c a\n", p...)
	if slices.Contains(p[0].lines(), "group: a") {
		t.Error("it went on alone")
	}
}
