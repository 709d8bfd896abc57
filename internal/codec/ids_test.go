package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/protocol"
)

// spaced returns n ascending ids, each up to gap after the last.
func spaced(r *rand.Rand, n int, gap uint64) []uint64 {
	ids, id := make([]uint64, n), uint64(0)
	for i := range ids {
		id += 1 + r.Uint64N(gap)
		ids[i] = id
	}
	return ids
}

func checkIDs(t rapid.TB, ids []uint64) {
	payload := AppendIDs(bytes.Repeat([]byte{0xff}, 4096)[:1], ids)[1:]
	got, rest, err := ReadIDs(append(payload, "next"...), []uint64{9, 9}, len(ids))
	if err != nil || string(rest) != "next" || !slices.Equal(got, ids) || len(payload) > 8*len(ids)+2 {
		t.Fatalf("%v, in %d bytes, reads as %v, leaving %q, with error %v", ids, len(payload), got, rest, err)
	}
	for size := range payload {
		if _, _, err := ReadIDs(payload[:size], got[:0], len(ids)); !errors.Is(err, protocol.ErrInvalid) {
			t.Fatalf("%d of %d bytes: %v", size, len(payload), err)
		}
	}
}

func TestIDsRoundTrip(t *testing.T) {
	for _, ids := range [][]uint64{nil, {0}, {math.MaxUint64}, {0, math.MaxUint64}, {math.MaxUint64 - 1, math.MaxUint64}} {
		checkIDs(t, ids)
	}
	rapid.Check(t, func(t *rapid.T) {
		r, n := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), rapid.IntRange(1, 200).Draw(t, "n")
		for _, gap := range []uint64{1, 3, 15, 1000, math.MaxUint64 / uint64(n)} {
			ids := spaced(r, n, gap)
			checkIDs(t, ids)
			for i := range ids {
				ids[i] += math.MaxUint64 - ids[n-1]
			}
			checkIDs(t, ids)
		}
	})
}

func TestIDSizes(t *testing.T) {
	const n = 200
	for gap, each := range map[uint64]float64{1: 0.125, 7: 0.55, 128: 1, 1 << 14: 2, math.MaxUint64 / n: 8} {
		if size := len(AppendIDs(nil, spaced(rand.New(rand.NewPCG(1, 0)), n, gap))); float64(size) > each*n+3 {
			t.Errorf("%d ids up to %d apart take %d bytes, want %v each", n, gap, size, each)
		}
	}
}

func TestMalformedIDsAreRefused(t *testing.T) {
	last := binary.AppendUvarint(nil, math.MaxUint64)
	for why, payload := range map[string][]byte{
		"gap past the last id": slices.Concat([]byte{2<<layoutBits + asGaps}, last, []byte{0}),
		"bit past the last id": slices.Concat([]byte{2<<layoutBits + asBitmap}, last, []byte{3}),
		"repeated word":        append([]byte{2<<layoutBits + asWords}, make([]byte, 16)...),
		"unknown layout":       {1<<layoutBits | 3, 0},
		"more than is there":   binary.AppendUvarint(nil, 1<<50), // room for them would panic
	} {
		if _, _, err := ReadIDs(payload, nil, math.MaxInt); !errors.Is(err, protocol.ErrInvalid) {
			t.Errorf("%s: %v", why, err)
		}
	}
	for _, limit := range []int{2, 0, -1} {
		if _, _, err := ReadIDs(AppendIDs(nil, []uint64{1, 2, 3}), nil, limit); !errors.Is(err, protocol.ErrInvalid) {
			t.Errorf("3 ids with a limit of %d: %v", limit, err)
		}
	}
}

func TestIndexesKeepTheirBound(t *testing.T) {
	// The dearest indexes skip just enough for another byte each, after a run that costs a byte each too.
	for _, skip := range []int32{0, 7, 8, 127, 128, 1 << 14} {
		for k := range int32(40) {
			for run := range k + 1 {
				indexes, next := make([]int32, k), int32(0)
				for i := range k {
					if i >= run {
						next += skip
					}
					indexes[i] = next
					next++
				}
				if size, bound := len(appendAscending(nil, indexes)), indexesBound(int(k), int(next)); size > bound {
					t.Fatalf("%v take %d bytes; the bound is %d", indexes, size, bound)
				}
			}
		}
	}
}
