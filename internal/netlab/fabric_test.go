package netlab

import (
	"math"
	"testing"
	"time"
)

var slow = Link{Rate: 100e6, RoundTrip: 10 * time.Millisecond}

func TestAPacketTakesHalfTheRoundTrip(t *testing.T) {
	f := newFabric(2, slow)
	f.send(time.Second, 0, 1, make([]byte, packetHeaders))
	if _, ok := f.receive(time.Second + 5*time.Millisecond); ok {
		t.Error("the packet came early")
	}
	if p, ok := f.receive(time.Second + 5010*time.Microsecond); !ok || p.to != 1 {
		t.Errorf("got %+v, %v; want the packet for host 1", p, ok)
	}
}

func TestEachLinkLimitsEachDirection(t *testing.T) {
	for name, c := range map[string]struct {
		flows [][2]int
		mbits float64
	}{
		"one to one":  {[][2]int{{0, 1}}, 95.6},
		"both ways":   {[][2]int{{0, 1}, {1, 0}}, 191.2},
		"two to one":  {[][2]int{{1, 0}, {2, 0}}, 95.6},
		"one to two":  {[][2]int{{0, 1}, {0, 2}}, 95.6},
		"other pairs": {[][2]int{{0, 1}, {2, 3}}, 191.2},
	} {
		f, data, payload := newFabric(4, slow), make([]byte, mtu), 0
		for now := time.Duration(0); now < 2*time.Second; now += 100 * time.Microsecond {
			for _, flow := range c.flows {
				f.send(now, flow[0], flow[1], data)
			}
			for p, ok := f.receive(now); ok; p, ok = f.receive(now) {
				if now >= time.Second {
					payload += len(p.data) - packetHeaders
				}
			}
		}
		if got := float64(8*payload) / 1e6; math.Abs(got-c.mbits) > 0.3 {
			t.Errorf("%s: %.1f Mbit/s arrived, want %v", name, got, c.mbits)
		}
		if queued, most := len(f.packets)*mtu, 1<<20*len(c.flows); queued > most {
			t.Errorf("%s: %d bytes are under way, want at most %d", name, queued, most)
		}
	}
}
