package netlab

import (
	"errors"
	"net"
	"os/exec"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/braid-ml/braid/internal/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T) *Lab {
	lab, err := New(2, slow)
	if errors.Is(err, ErrUnavailable) {
		t.Skip(err)
	}
	check(t, err)
	t.Cleanup(func() { check(t, lab.Close()) })
	return lab
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTCPCrossesASlowLink(t *testing.T) {
	got, err := open(t).Measure(t.Context(), 500*time.Millisecond)
	check(t, err)
	t.Logf("%.1f Mbit/s, round trip %v", got.Rate/1e6, got.RoundTrip)
	// A busy machine makes the link slower, so only the other side is checked. A reader that was held up catches up in a burst.
	if got.RoundTrip < slow.RoundTrip || got.Rate > 2*slow.Rate {
		t.Errorf("got %+v on a link of %+v", got, slow)
	}
}

func TestAHostHasOnlyItsOwnAddresses(t *testing.T) {
	var addrs []net.Addr
	check(t, open(t).Hosts[1].Do(func() (err error) {
		addrs, err = net.InterfaceAddrs()
		return err
	}))
	var got []string
	for _, addr := range addrs {
		if addr.(*net.IPNet).IP.To4() != nil {
			got = append(got, addr.String())
		}
	}
	if want := []string{"127.0.0.1/8", "192.0.2.2/24"}; !slices.Equal(got, want) {
		t.Errorf("the host has %v, want %v", got, want)
	}
}

func TestACutDropsPacketsUntilItHeals(t *testing.T) {
	lab := open(t)
	var ends [2]*net.UDPConn
	for i, host := range lab.Hosts {
		check(t, host.Do(func() (err error) {
			ends[i], err = net.ListenUDP("udp", &net.UDPAddr{IP: host.Addr.AsSlice()})
			return err
		}))
		defer ends[i].Close()
	}
	crosses := func(from int, wait time.Duration) bool {
		to := ends[1-from]
		_, err := ends[from].WriteTo([]byte{1}, to.LocalAddr())
		check(t, errors.Join(err, to.SetReadDeadline(time.Now().Add(wait))))
		_, err = to.Read(make([]byte, 1))
		return err == nil
	}
	if lab.Cut(0, 1); crosses(0, 10*slow.RoundTrip) || crosses(1, 10*slow.RoundTrip) {
		t.Error("a packet crossed the cut")
	}
	if lab.Heal(); !crosses(0, time.Minute) || !crosses(1, time.Minute) {
		t.Error("a packet was lost after the healing")
	}
}

func TestCloseKillsProcesses(t *testing.T) {
	lab, cmd := open(t), exec.Command("sleep", "30")
	check(t, lab.Hosts[0].Start(cmd))
	check(t, lab.Close())
	if cmd.Wait() == nil {
		t.Error("the process ran to its end")
	}
}

func TestBadSettings(t *testing.T) {
	for hosts, link := range map[int]Link{1: slow, 255: slow, 2: {}, 3: {Rate: 1e6, RoundTrip: -1}} {
		if _, err := New(hosts, link); !errors.Is(err, protocol.ErrInvalid) {
			t.Errorf("New(%d, %+v) returned %v", hosts, link, err)
		}
	}
}
