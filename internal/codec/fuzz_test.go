package codec

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/protocol"
)

// checkRead wants a refusal, or else all of the destination written, whatever it held.
func checkRead(t *testing.T, src []byte, n int, read func(dst []float32) ([]byte, error)) {
	zeros, ones := make([]float32, n), slices.Repeat([]float32{1}, n)
	rest, err := read(zeros)
	if err != nil {
		if !errors.Is(err, protocol.ErrInvalid) {
			t.Fatal(err)
		}
		return
	}
	if _, err := read(ones); err != nil || !bytes.HasSuffix(src, rest) || !bytes.Equal(kernel.Bytes(zeros), kernel.Bytes(ones)) {
		t.Fatalf("read %v, leaving %x, and then %v, with error %v", zeros, rest, ones, err)
	}
}

func FuzzRead(f *testing.F) {
	x := normal(rand.New(rand.NewPCG(1, 0)), 300, 1)
	for _, s := range slices.Concat(everySpec(0.02), andDithering(0.5)) {
		f.Add(newCoder().Append(nil, s, x), uint16(len(x)))
		f.Add(newCoder().Append(nil, s, nil), uint16(0))
	}
	f.Add([]byte{0x10, 0, 0<<layoutBits + asBitmap, 0}, uint16(0))
	f.Fuzz(func(t *testing.T, src []byte, n uint16) {
		var c Coder
		checkRead(t, src, int(n), func(dst []float32) ([]byte, error) { return c.Read(src, dst) })
	})
}

func FuzzReadRows(f *testing.F) {
	x := normal(rand.New(rand.NewPCG(1, 0)), 200, 1)
	for _, format := range append(ditherings(), formats...) {
		for _, dim := range []int{1, 5, 100} {
			f.Add(newCoder().AppendRows(nil, format, x, dim), uint16(len(x)), dim)
		}
	}
	f.Fuzz(func(t *testing.T, src []byte, n uint16, dim int) {
		var c Coder
		checkRead(t, src, int(n), func(dst []float32) ([]byte, error) { return c.ReadRows(src, dst, dim) })
	})
}

func FuzzReadIDs(f *testing.F) {
	for _, gap := range []uint64{2, 1000, 1 << 60} {
		f.Add(AppendIDs(nil, spaced(rand.New(rand.NewPCG(1, 0)), 12, gap)), 12)
	}
	f.Fuzz(func(t *testing.T, src []byte, limit int) {
		ids, rest, err := ReadIDs(src, nil, limit)
		if err != nil {
			if !errors.Is(err, protocol.ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		distinct := len(slices.Compact(slices.Clone(ids))) == len(ids)
		if len(ids) > max(limit, 0) || !slices.IsSorted(ids) || !distinct || !bytes.HasSuffix(src, rest) {
			t.Fatalf("read %v, leaving %x", ids, rest)
		}
		if again, _, err := ReadIDs(AppendIDs(nil, ids), nil, len(ids)); err != nil || !slices.Equal(again, ids) {
			t.Fatalf("%v written again reads as %v, with error %v", ids, again, err)
		}
	})
}
