package codec

import (
	"math/rand/v2"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/kernel"
)

// The digest is the same on every CPU and under -tags purego. If it changes, so has the protocol.
func TestPayloadsAndWhatTheyDecodeToAreFixed(t *testing.T) {
	c, source, x, digest := newCoder(), rand.NewPCG(1, 0), make([]float32, 1100), xxh3.New()
	for i := range x {
		x[i] = float32(int32(source.Uint64())) * 0x1p-40
	}
	for _, s := range append(everySpec(0.02), everySpec(0.5)...) {
		vector, rows, got := c.Append(nil, s, x), c.AppendRows(nil, s.Format, x, 100), make([]float32, 2*len(x))
		if _, err := c.Read(vector, got[:len(x)]); err != nil {
			t.Fatal(err)
		}
		if _, err := c.ReadRows(rows, got[len(x):], 100); err != nil {
			t.Fatal(err)
		}
		_, _ = digest.Write(append(append(vector, rows...), kernel.Bytes(got)...))
	}
	if got, want := digest.Sum64(), uint64(0x977604f66c127fb0); got != want {
		t.Errorf("the digest is %#x, want %#x", got, want)
	}
}
