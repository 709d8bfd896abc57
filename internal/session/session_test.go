package session

import (
	"context"
	"strings"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

func TestALossNamesTheNewestCheckpointWhateverCameLast(t *testing.T) {
	s := new(Session)
	s.ctx, s.end = context.WithCancelCause(t.Context())
	s.noteSaved(&wire.Outcome{Version: 3})
	s.noteSaved(&wire.Outcome{Version: 9, Saved: "newest"})
	s.noteSaved(&wire.Outcome{Version: 8, Saved: "older"})
	s.cancel(protocol.ErrShardLost)
	if err := context.Cause(s.ctx); !strings.Contains(err.Error(), "the checkpoint newest") {
		t.Fatal(err)
	}
}
