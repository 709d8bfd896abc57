package netlab

import (
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// ErrUnavailable means that this machine or user cannot make a lab.
var ErrUnavailable = errors.New("a test network needs Linux, root and iproute2")

const maxHosts = 254

// Link describes the path between any two hosts.
type Link struct {
	// Rate is in bits a second. It limits what each host sends, and apart from that what it receives.
	Rate float64
	// RoundTrip is that of a small packet while the links are idle.
	RoundTrip time.Duration
}

// Lab is a network of hosts.
type Lab struct {
	Hosts []*Host
	relay *relay
	cuts  cuts
}

// cuts says, by sender and receiver, whose packets are dropped.
type cuts [maxHosts][maxHosts]atomic.Bool

// New makes a network of so many hosts, at 192.0.2.1 and up.
func New(hosts int, link Link) (*Lab, error) {
	if hosts < 2 || hosts > maxHosts || !(link.Rate > 0) || link.RoundTrip < 0 {
		return nil, protocol.Errorf(protocol.ErrInvalid, "got %d hosts, %v bit/s and a round trip of %v; want 2 to %d hosts, a positive rate and no negative time",
			hosts, link.Rate, link.RoundTrip, maxHosts)
	}
	lab := new(Lab)
	for i := range hosts {
		host, err := newHost(netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)}))
		if err != nil {
			return nil, errors.Join(err, lab.Close())
		}
		lab.Hosts = append(lab.Hosts, host)
	}
	var err error
	if lab.relay, err = startRelay(lab.Hosts, newFabric(hosts, link), &lab.cuts); err != nil {
		return nil, errors.Join(err, lab.Close())
	}
	return lab, nil
}

// Cut drops all packets between a host and some others, without a word to either side. Hosts go by their index.
func (l *Lab) Cut(host int, others ...int) {
	for _, other := range others {
		l.cuts[host][other].Store(true)
		l.cuts[other][host].Store(true)
	}
}

// Heal undoes every cut.
func (l *Lab) Heal() {
	for from := range l.Hosts {
		for to := range l.Hosts {
			l.cuts[from][to].Store(false)
		}
	}
}

// Close removes the hosts and kills their processes. It reports a failure of the relay, if there was one.
func (l *Lab) Close() (err error) {
	if l.relay != nil {
		err = l.relay.stop()
	}
	for _, host := range l.Hosts {
		host.close()
	}
	l.Hosts, l.relay = nil, nil
	return err
}
