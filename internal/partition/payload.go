package partition

import (
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

var (
	coders    = sync.Pool{New: func() any { return new(codec.Coder) }}
	errLength = errors.New("the payload has another length")
)

// Floats lends n values of any content until the buffer is released.
func Floats(n int) (*link.Buffer, []float32) {
	room := link.NewBuffer(4 * n)
	return room, kernel.View[float32](room.B)
}

// CodecOf returns the form in which a spec crosses a link.
func CodecOf(s codec.Spec) *wire.Codec {
	if s.Exact() {
		return nil
	}
	return &wire.Codec{Format: uint32(s.Format), Pick: uint32(s.Pick), Share: s.Share}
}

// SpecOf undoes CodecOf.
func SpecOf(c *wire.Codec) (codec.Spec, error) {
	s := codec.Spec{Format: codec.Format(c.GetFormat()), Pick: codec.Pick(c.GetPick()), Share: c.GetShare()}
	return s, s.Check()
}

// Squeeze compresses values into a payload, and puts what Expand will make of that in decoded, which may be values.
func Squeeze(s codec.Spec, values, decoded []float32) *link.Buffer {
	return squeeze(s, values, decoded, rand.Uint64())
}

func squeeze(s codec.Spec, values, decoded []float32, seed uint64) *link.Buffer {
	c := coders.Get().(*codec.Coder)
	defer coders.Put(c)
	payload := link.NewBuffer(codec.Bound(s, len(values)))
	payload.B = c.AppendSeeded(payload.B[:0], s, values, seed)
	_, _ = c.Read(payload.B, decoded) // cannot fail on its own payload
	return payload
}

// Expand undoes Squeeze.
func Expand(payload []byte, values []float32) error {
	c := coders.Get().(*codec.Coder)
	defer coders.Put(c)
	return whole(c.Read(payload, values))
}

func whole(rest []byte, err error) error {
	if err == nil && len(rest) > 0 {
		return errLength
	}
	return err
}

// Choose visits, in order, the indexes of the rows that a spec picks by their weights.
func Choose(s codec.Spec, weights []float32, visit func(i int)) {
	c := coders.Get().(*codec.Coder)
	defer coders.Put(c)
	for _, i := range c.Choose(s, weights) {
		visit(int(i))
	}
}

func idsBound(n int) int { return 9*n + 32 }

// PackIDs makes a payload of ascending ids.
func PackIDs(ids []uint64) *link.Buffer {
	payload := link.NewBuffer(idsBound(len(ids)))
	payload.B = codec.AppendIDs(payload.B[:0], ids)
	return payload
}

// UnpackIDs undoes PackIDs, for up to limit ids, and reuses room.
func UnpackIDs(payload []byte, room []uint64, limit int) ([]uint64, error) {
	ids, rest, err := codec.ReadIDs(payload, room, limit)
	return ids, whole(rest, err)
}

// SqueezeRows is Squeeze for the rows of ascending ids. decoded may be nil.
func SqueezeRows(f codec.Format, ids []uint64, rows, decoded []float32, dim int) *link.Buffer {
	c := coders.Get().(*codec.Coder)
	defer coders.Put(c)
	payload := link.NewBuffer(idsBound(len(ids)) + codec.RowsBound(f, len(ids), dim))
	head := codec.AppendIDs(payload.B[:0], ids)
	payload.B = c.AppendRows(head, f, rows, dim)
	if decoded != nil {
		_, _ = c.ReadRows(payload.B[len(head):], decoded, dim) // cannot fail on its own payload
	}
	return payload
}

// expandRows undoes SqueezeRows. The block's values lie in room.
func expandRows(payload []byte, dim int) (b Block, room *link.Buffer, err error) {
	if b.IDs, payload, err = codec.ReadIDs(payload, nil, protocol.RowsPerCall(dim)); err != nil {
		return b, nil, err
	}
	c := coders.Get().(*codec.Coder)
	defer coders.Put(c)
	room, b.Values = Floats(len(b.IDs) * dim)
	return b, room, whole(c.ReadRows(payload, b.Values, dim))
}

// FoundBound returns the most bytes in the answer to a fetch.
func FoundBound(f codec.Format, rows, dim int) int { return (rows+7)/8 + codec.RowsBound(f, rows, dim) }

// packFound makes the answer to a fetch: a bit for each row, and those that were found. It spoils rows.
func packFound(f codec.Format, rows []float32, found []byte, dim int) *link.Buffer {
	c := coders.Get().(*codec.Coder)
	defer coders.Put(c)
	answer := link.NewBuffer(FoundBound(f, len(found), dim))
	bits, n := answer.B[:(len(found)+7)/8], 0
	clear(bits)
	for i := range found {
		if found[i] != 0 {
			if bits[i/8] |= 1 << (i % 8); n < i {
				copy(rows[n*dim:][:dim], rows[i*dim:])
			}
			n++
		}
	}
	answer.B = c.AppendRows(bits, f, rows[:n*dim], dim)
	return answer
}

// UnpackFound reads the answer to a fetch of ids. Rows that do not exist get their initial values.
func UnpackFound(answer []byte, ids []uint64, rows []float32, initial func([]float32, uint64)) error {
	if len(answer) < (len(ids)+7)/8 || len(ids) == 0 {
		return errLength
	}
	dim, n := len(rows)/len(ids), 0
	found := func(i int) int { return int(answer[i/8] >> (i % 8) & 1) }
	for i := range ids {
		n += found(i)
	}
	c := coders.Get().(*codec.Coder)
	defer coders.Put(c)
	if err := whole(c.ReadRows(answer[(len(ids)+7)/8:], rows[:n*dim], dim)); err != nil {
		return err
	}
	for i := len(ids) - 1; i >= n; i-- { // spreads the rows out, until the rest are in place
		if row := rows[i*dim:][:dim]; found(i) == 1 {
			n--
			copy(row, rows[n*dim:])
		} else {
			initial(row, ids[i])
		}
	}
	return nil
}
