package netlab

import (
	"slices"
	"sort"
	"time"
)

const (
	// Jumbo packets cut the relay's work to a sixth. They still take the time of
	// the ordinary frames that they stand for, so TCP gets 95.6% of the rate, as on Ethernet.
	mtu = 9000

	segment         = 1448 // TCP's payload in an ordinary frame
	packetHeaders   = 52   // IP and TCP
	ethernetHeaders = 14

	// queueTime is how much waits in front of each link before packets are dropped.
	queueTime = 30 * time.Millisecond
)

// fabric decides when packets arrive. It has no clock and does no I/O.
// A packet queues for its sender's link, travels, and queues for its receiver's link.
type fabric struct {
	link     Link
	up, down []time.Duration // by host: when the link has sent all that it has queued
	packets  []packet        // by time
}

type packet struct {
	data     []byte
	to       int
	at       time.Duration // when it reaches the receiver's link or, once switched, the receiver
	switched bool
}

func newFabric(hosts int, link Link) *fabric {
	return &fabric{link: link, up: make([]time.Duration, hosts), down: make([]time.Duration, hosts)}
}

// send takes a packet, and keeps data until receive returns it.
func (f *fabric) send(now time.Duration, from, to int, data []byte) {
	if _, ok := f.occupy(&f.up[from], now, len(data)); ok {
		f.insert(packet{data: data, to: to, at: f.up[from] + f.link.RoundTrip/2})
	}
}

// receive returns a packet that has arrived by now, if there is one.
func (f *fabric) receive(now time.Duration) (packet, bool) {
	for len(f.packets) > 0 && f.packets[0].at <= now {
		p := f.packets[0]
		f.packets[0], f.packets = packet{}, f.packets[1:]
		if p.switched {
			return p, true
		}
		// The switch cuts through: on idle links, a packet's length costs time only once.
		if p.at, p.switched = f.occupy(&f.down[p.to], p.at, len(p.data)); p.switched {
			f.insert(p)
		}
	}
	return packet{}, false
}

// next returns when receive next has work, unless no packet is under way.
func (f *fabric) next() (time.Duration, bool) {
	if len(f.packets) == 0 {
		return 0, false
	}
	return f.packets[0].at, true
}

// occupy queues a packet on a link and returns when its turn comes, unless the queue is full.
func (f *fabric) occupy(free *time.Duration, now time.Duration, size int) (start time.Duration, ok bool) {
	if start = max(*free, now); start-now > queueTime {
		return 0, false
	}
	payload := max(size-packetHeaders, 0)
	frames := max(float64(payload)/segment, 1)
	bits := 8 * (float64(payload) + frames*(packetHeaders+ethernetHeaders))
	*free = start + time.Duration(bits/f.link.Rate*float64(time.Second))
	return start, true
}

func (f *fabric) insert(p packet) {
	i := sort.Search(len(f.packets), func(i int) bool { return f.packets[i].at > p.at })
	f.packets = slices.Insert(f.packets, i, p)
}
