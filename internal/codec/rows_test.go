package codec

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/protocol"
)

func TestRowsKeepTheirFormatsBound(t *testing.T) {
	for _, f := range formats {
		t.Run(name(Spec{Format: f}), rapid.MakeCheck(func(t *rapid.T) {
			c, dim, rows := newCoder(), rapid.IntRange(1, 300).Draw(t, "dim"), rapid.IntRange(0, 40).Draw(t, "rows")
			x, got := finite(t, rows*dim), dirty(rows*dim)
			payload := c.AppendRows([]byte{0xff}, f, x, dim)[1:]
			if len(payload) != RowsBound(f, rows, dim) {
				t.Fatalf("wrote %d bytes, want %d", len(payload), RowsBound(f, rows, dim))
			}
			if rest, err := c.ReadRows(append(payload, "next"...), got, dim); err != nil || string(rest) != "next" {
				t.Fatalf("ReadRows left %q, with error %v", rest, err)
			}
			checkGroups(t, f, x, got, dim*int(math.Ceil(32/float64(dim))))
			if distance(x, got) > length(x) {
				t.Fatalf("%v decodes to %v", x, got)
			}
		}))
	}
}

func TestAWideRowIsUntouchedByItsNeighbours(t *testing.T) {
	const dim = 100
	c, row := newCoder(), normal(rand.New(rand.NewPCG(1, 0)), dim, 1e-9)
	x := slices.Concat(slices.Repeat([]float32{1e30}, dim), row, row)
	x[len(x)-1] = float32(math.Inf(1))
	for _, f := range formats {
		alone, among := dirty(dim), dirty(3*dim)
		_, err1 := c.ReadRows(c.AppendRows(nil, f, row, dim), alone, dim)
		_, err2 := c.ReadRows(c.AppendRows(nil, f, x, dim), among, dim)
		if err := errors.Join(err1, err2); err != nil || !slices.Equal(alone, among[dim:2*dim]) || !notFinite(among[len(x)-1]) {
			t.Errorf("format %d: the row reads as %v alone, and the three as %v, with error %v", f, alone, among, err)
		}
	}
}

func TestRowsCutShortOrOfAnotherShapeAreRefused(t *testing.T) {
	c, x := newCoder(), make([]float32, 120)
	for _, f := range formats {
		refused := func(src []byte, n, dim int) {
			if _, err := c.ReadRows(src, x[:n], dim); !errors.Is(err, protocol.ErrInvalid) {
				t.Errorf("format %d: %d bytes as %d values of dim %d: %v", f, len(src), n, dim, err)
			}
		}
		payload := c.AppendRows(nil, f, x, 40)
		for size := range payload {
			refused(payload[:size], 120, 40)
		}
		for _, shape := range [][2]int{{80, 40}, {119, 40}, {120, 60}, {60, 20}, {120, 0}, {120, -40}} {
			refused(payload, shape[0], shape[1])
		}
		payload[0] = byte(OneBit + 1)
		refused(payload, 120, 40)
	}
}
