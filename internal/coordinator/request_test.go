package coordinator

import (
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

func TestASnapshotHasABlobOnceHoweverManyAwaitIt(t *testing.T) {
	const size = 1 << 16
	s := newStory(t, 1)
	s.join(1, 2, 3)
	s.jobs["j"].blobs["b"] = make([]byte, size)
	for session := uint64(1); session <= 3; session++ {
		key := s.ask(session, &wire.Control{Command: &wire.Control_Await{Await: "b"}})
		if s.repeat(key); len(s.answers[key].Blob) != size {
			t.Fatalf("a repeat got %d bytes", len(s.answers[key].Blob))
		}
	}
	if got := s.Snapshot().SizeVT(); got > size*3/2 {
		t.Fatalf("the snapshot has %d bytes for a blob of %d", got, size)
	}
}

func TestAnUnknownRoleLeavesTheJobAlone(t *testing.T) {
	s := newStory(t, 1)
	s.join(1)
	watch := s.plain(1, wire.Plain_PLAIN_WATCH)
	s.ends(s.open(2, wire.Open_ROLE_RECOVERER+1, false), protocol.ErrInvalid)
	s.waiting(watch)
}
