package link

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/secure/securetest"
)

func TestKnowingAShardsNameOpensNoLinkWithoutItsKeys(t *testing.T) {
	other := securetest.Keys(secure.Config{Secret: securetest.OtherSecret})
	for _, c := range []struct {
		shard, caller *secure.Keys
		want          string
	}{
		{testKeys(), nil, "it has a secret, and this node has no secret"},
		{testKeys(), other, "another secret"},
		{nil, other, "it has no secret"},
	} {
		shard, _ := listen(t, c.shard, echo)
		for _, tcpOnly := range []bool{true, false} {
			_, err := Dialer{Node: "caller", Beat: time.Second, TCPOnly: tcpOnly, Keys: c.caller}.Dial(t.Context(), shard)
			if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("TCP only: %v; got %v, want %q", tcpOnly, err, c.want)
			}
		}
	}
}

// visitor is a connection from one of the loopback addresses.
type visitor struct {
	net.Conn
	host   byte
	closed bool
}

func (v *visitor) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, v.host)} }

func (v *visitor) Close() error {
	v.closed = true
	return nil
}

func TestIdleConnectionsKeepNobodyOut(t *testing.T) {
	g, member, slow := newGate(32), &visitor{host: 1}, &visitor{host: 2}
	g.enter(member)
	if err := g.admit(member); err != nil {
		t.Fatal(err)
	}
	g.enter(slow)
	for range 100 {
		g.enter(&visitor{host: 1})
	}
	if member.closed || slow.closed || len(g.waiting) != g.maxWaiting {
		t.Fatalf("closed: %v and %v; %d are waiting", member.closed, slow.closed, len(g.waiting))
	}
}

func TestConnectionsHaveALimit(t *testing.T) {
	g := newGate(32)
	admit := func() (net.Conn, error) {
		v := new(visitor)
		g.enter(v)
		return v, g.admit(v)
	}
	first, _ := admit()
	for range 15 {
		if _, err := admit(); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := admit(); err == nil || !strings.Contains(err.Error(), "limit of 16") {
		t.Fatalf("one too many got %v", err)
	}
	g.leave(first)
	if _, err := admit(); err != nil {
		t.Fatal(err)
	}
}
