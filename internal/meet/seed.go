package meet

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/wire"
)

// Seed is a gossip node that does nothing but introduce others.
type Seed struct {
	gossip *membership.Gossip
	once   sync.Once
}

// StartSeed starts one on loopback, with the secret in BRAID_SECRET if there is one. The log may be nil.
func StartSeed(ctx context.Context, log *slog.Logger) (*Seed, error) {
	return StartSeedAt(ctx, membership.Network{}, secure.Config{}, log)
}

// StartSeedAt is StartSeed for ranks that may be on other machines.
func StartSeedAt(ctx context.Context, network membership.Network, security secure.Config, log *slog.Logger) (*Seed, error) {
	keys, err := secure.Load(security)
	if err != nil {
		return nil, withoutFlags(err)
	}
	insecure, _ := strconv.ParseBool(os.Getenv("BRAID_INSECURE")) // the ranks refuse a bad value
	network.Bind, network.Insecure = cmp.Or(network.Bind, "127.0.0.1:0"), network.Insecure || insecure
	return startSeed(ctx, network, keys, cmp.Or(log, slog.Default()))
}

func startSeed(ctx context.Context, network membership.Network, keys *secure.Keys, log *slog.Logger) (*Seed, error) {
	gossip, err := membership.Start(ctx, membership.Config{
		Network: network, Keys: keys, Name: newName("seed"), Meta: &wire.Member{Seed: true, Started: time.Now().UnixNano()},
		View: new(membership.View), Changed: func() {}, Log: log,
	})
	if err != nil {
		return nil, withoutFlags(err)
	}
	return &Seed{gossip: gossip}, nil
}

func newName(role string) string { return fmt.Sprintf("%s-%012x", role, protocol.Unique()>>16) }

// Addr returns what to put in BRAID_SEEDS.
func (s *Seed) Addr() string { return s.gossip.Addr() }

// Close frees the port. It is safe to repeat.
func (s *Seed) Close() error {
	s.once.Do(s.gossip.Close)
	return nil
}
