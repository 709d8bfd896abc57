package partition

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/braid-ml/braid/internal/seeded"
)

// follow returns all pages of what others changed.
func follow(l *changeLog, session uint64, cursor *uint64) (all []uint64, forgotten bool) {
	for start := *cursor; ; {
		var ids []uint64
		ids, *cursor, forgotten = l.since(session, start, *cursor)
		if all = append(all, ids...); len(ids) < ChangesPerCall {
			slices.Sort(all)
			return all, forgotten
		}
	}
}

func TestFollowersHearOfExactlyWhatOthersChanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l changeLog
		cursors, unheard := make([]uint64, 4), make([]map[uint64]bool, 4)
		for s := uint64(1); s <= 3; s++ {
			if _, forgotten := follow(&l, s, &cursors[s]); !forgotten {
				t.Fatal("a new follower was told that nothing has changed")
			}
			unheard[s] = map[uint64]bool{}
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				writer, first := rapid.Uint64Range(0, 3).Draw(t, "writer"), rapid.Uint64Range(0, 20).Draw(t, "first")
				for i := range rapid.SampledFrom([]uint64{1, 3, 700}).Draw(t, "rows") {
					l.record(first+i, writer)
					for s := uint64(1); s <= 3; s++ {
						if s != writer {
							unheard[s][first+i] = true
						}
					}
				}
			},
			"follow": func(t *rapid.T) {
				s := rapid.Uint64Range(1, 3).Draw(t, "session")
				got, forgotten := follow(&l, s, &cursors[s])
				if want := slices.Sorted(maps.Keys(unheard[s])); forgotten || !slices.Equal(got, want) {
					t.Fatalf("got %v (forgotten: %v), want %v", got, forgotten, want)
				}
				clear(unheard[s])
			},
		})
	})
}

func TestTheLogPagesAndStaysBounded(t *testing.T) {
	var l changeLog
	var cursor uint64
	follow(&l, 1, &cursor)
	// The follower's own change hides a foreign one, which lies pages earlier.
	for id := range uint64(2*ChangesPerCall + 5) {
		l.record(id, 2)
	}
	l.record(0, 1)
	if got, _ := follow(&l, 1, &cursor); len(got) != 2*ChangesPerCall+5 || got[0] != 0 {
		t.Fatalf("got %d ids from %d on", len(got), got[0])
	}
	for id := range uint64(3 * maxChanges) {
		if l.record(id, 2); len(l.entries) > maxChanges*3/2 {
			t.Fatalf("the log has %d entries", len(l.entries))
		}
	}
	if _, forgotten := follow(&l, 1, &cursor); !forgotten {
		t.Fatal("a follower that was left behind was not told")
	}
	if l.retain(nil); len(l.entries) > 0 {
		t.Fatal("the log outlived its followers")
	}
}
