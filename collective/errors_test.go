package collective_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/internal/secure/securetest"
)

func TestARankIsToldOfVariablesAndNotOfFlags(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	shard, err := actors.StartShard(t.Context(), actors.ShardConfig{Secret: securetest.Secret, Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	defer shard.Stop(t.Context()) //nolint:errcheck // it holds nothing
	seeds, files := []string{shard.Addr()}, securetest.NewAuthority(t, "ours").Issue()
	for _, test := range []struct {
		config collective.Config
		kind   error
		want   string
	}{
		{collective.Config{Bind: shard.Addr()}, collective.ErrInvalid, "with BRAID_BIND (Config.Bind)"},
		{collective.Config{Bind: ":0"}, collective.ErrInvalid, "BRAID_INSECURE=1 (Config.Insecure)"},
		{collective.Config{Certificates: collective.Certificates{Cert: files.Cert}}, collective.ErrInvalid, "without Certificates.Key"},
		{collective.Config{Seeds: seeds, Secret: securetest.OtherSecret}, collective.ErrUnreachable, "the same BRAID_SECRET (Config.Secret)"},
		{
			collective.Config{Seeds: seeds, Certificates: collective.Certificates{Cert: files.Cert, Key: files.Key, CA: files.CA}},
			collective.ErrUnreachable, "give Config.Certificates to all",
		},
	} {
		test.config.Size, test.config.Logger = 2, quiet
		_, err := collective.Init(t.Context(), test.config)
		if !errors.Is(err, test.kind) || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "--") {
			t.Errorf("got %v, want %v with %q and no flag", err, test.kind, test.want)
		}
	}
}
