package lease

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
)

// version1 is never changed: every later braid must read it.
const version1 = `{"version":1,"chunks":8,"done":[[0,2],[3,6]],"repeated":1}`

func TestVersion1KeepsOpening(t *testing.T) {
	var book Book
	if err := book.Install(Prefix+"epoch", []byte(version1)); err != nil {
		t.Fatal(err)
	}
	data, err := book.Data("epoch", 8)
	if err != nil {
		t.Fatal(err)
	}
	if p := data.Progress(); p.Done != 5 || p.Repeated != 1 {
		t.Errorf("got %v, want 5 chunks done and 1 repeated", p)
	}
	var left []uint64
	for data.Free() {
		chunk, _, err := data.Take(1)
		if left = append(left, chunk); err != nil {
			t.Fatal(err)
		}
	}
	if want := []uint64{2, 6, 7}; !slices.Equal(left, want) {
		t.Errorf("the chunks %v are left, want %v", left, want)
	}
}

func TestANewerPositionIsNamedAsSuch(t *testing.T) {
	err := new(Book).Install(Prefix+"epoch", []byte(`{"version":7,"done":"otherwise"}`))
	if !errors.Is(err, protocol.ErrCheckpoint) || !strings.Contains(err.Error(), "version 7") {
		t.Error(err)
	}
}
