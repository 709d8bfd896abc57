package membership

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hashicorp/memberlist"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

var loopback = net.IPv4(127, 0, 0, 1)

func listener() delegate {
	return delegate{&Gossip{config: Config{Name: "self", View: new(View), Changed: func() {}, Log: slog.New(slog.DiscardHandler)}}}
}

func FuzzMetadata(f *testing.F) {
	for _, m := range []*wire.Member{
		{},
		{Shard: true, Cluster: "cluster-1", Formed: true, Expect: 3, Started: 1 << 60},
		{Job: strings.Repeat("é", protocol.MaxName/2), ReadOnly: true},
		{Job: strings.Repeat("j", protocol.MaxName+1)},
		{Cluster: "two\nlines"},
	} {
		meta, _ := m.MarshalVT()
		f.Add("trainer-1", []byte(loopback), uint16(7946), meta)
	}
	f.Add("\x1b[2J", []byte{1, 2, 3}, uint16(0), []byte{0x1a, 0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, name string, addr []byte, port uint16, meta []byte) {
		d, n := listener(), &memberlist.Node{Name: name, Addr: addr, Port: port, Meta: meta}
		err := d.NotifyAlive(n)
		d.NotifyJoin(n)
		members, _ := d.config.View.Members()
		if name != d.config.Name && (err == nil) != (len(members) == 1) {
			t.Fatalf("the verdict is %v, and the view has %v", err, members)
		}
		for _, m := range members {
			if _, err := Seeds(m.Addr); err != nil || len(meta) > memberlist.MetaMaxSize || strings.ContainsAny(m.Name+m.Cluster, "\n\x1b") ||
				len(m.Job) > protocol.MaxName || !utf8.ValidString(m.Job) {
				t.Fatalf("the view has %q at %q with %v", m.Name, m.Addr, m.Member)
			}
		}
	})
}

func TestGossipHasALimitOfMembers(t *testing.T) {
	d := listener()
	node := func(i int) *memberlist.Node { return &memberlist.Node{Name: fmt.Sprint(i), Addr: loopback, Port: 1} }
	for i := range maxMembers {
		d.NotifyJoin(node(i))
	}
	if known, next := d.NotifyAlive(node(0)), d.NotifyAlive(node(maxMembers)); known != nil || next == nil {
		t.Fatalf("a member got %v, and one too many %v", known, next)
	}
}

// A plan opens no socket.
func TestListeningBeyondLoopbackNeedsKeysOrConsent(t *testing.T) {
	for bind, open := range map[string]bool{"127.0.0.1:0": false, "[::1]:0": false, ":0": true, "0.0.0.0:0": true, "[::]:0": true} {
		for _, c := range []struct{ keys, insecure bool }{{false, false}, {true, false}, {false, true}} {
			_, _, err := Network{Bind: bind, Advertise: "127.0.0.1:0", Insecure: c.insecure}.plan(t.Context(), c.keys)
			if refused := open && !c.keys && !c.insecure; refused != errors.Is(err, protocol.ErrInvalid) {
				t.Errorf("%s with %+v: got %v", bind, c, err)
			}
		}
	}
}
