package merge

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// Table is the batch of one table whose rule runs on the shards.
type Table struct {
	Batch
	rule          *wire.Rule
	dim           int
	mean, counted bool

	open, frozen *rows
	single       *rows // one push, before it is clipped
	leaving      []leaving

	// What compression has left out. When that outgrows MaxBytes, a flight sends it all.
	rest     *rows
	clearing bool
}

// leaving is the frozen rows of one partition that have yet to leave.
type leaving struct {
	partition.Block
	begun bool
}

// NewTable returns an empty batch. With mean, merged pushes are averaged.
func NewTable(config Config, v *wire.Variable, mean bool) *Table {
	n := len(config.Routes)
	t := &Table{
		rule: v.Rule, dim: int(v.Table.Dim), mean: mean, counted: counted(v), leaving: make([]leaving, n),
		open: newRows(n), frozen: newRows(n), single: newRows(n), rest: newRows(n),
	}
	t.init(config, t, Send)
	t.remote = true
	return t
}

// Push merges gradients, of which no value is larger than bound.
func (t *Table) Push(ctx context.Context, ids []uint64, grads []float32, bound float32) error {
	// A push that could overflow a sum flies alone, so that its refusal spoils no other.
	most := float64(bound) * float64(len(ids))
	err := t.enter(ctx, func() bool {
		return t.open.pushes > 0 && protocol.Eager(t.Mode) && (t.open.pushes >= t.MaxMerge ||
			(t.open.len+len(ids))*rowBytes(t.dim) > t.MaxBytes || t.open.bound+most > math.MaxFloat32/2)
	})
	if err != nil {
		return err
	}
	if bytes := t.open.len * rowBytes(t.dim); bytes > t.MaxBytes && !protocol.Eager(t.Mode) {
		t.mu.Unlock()
		return protocol.Errorf(protocol.ErrInvalid, "this step's rows already take %d bytes, and under %s none leaves before Step; "+
			"raise Config.MaxBytes from %d, or call Step sooner", bytes, protocol.ModeName(t.Mode), t.MaxBytes)
	}
	if update.Clips(t.rule) {
		t.single.single(t.rule, ids, grads, t.dim)
		for p, ids := range t.single.IDs {
			for i, id := range ids {
				t.open.add(id, t.single.grads[p][i*t.dim:][:t.dim], t.single.counts[p][i])
			}
		}
	} else {
		t.open.addAll(ids, grads, t.dim)
	}
	t.open.pushes++
	t.open.bound += most
	t.accept()
	return nil
}

func (t *Table) freeze(want Want) {
	if t.frozen.reset(); want&Send != 0 {
		t.open, t.frozen = t.frozen, t.open
	}
	if t.clearing {
		t.rest.reset()
	}
	t.clearing = want&Rest != 0 || want&Send != 0 && t.rest.len*rowBytes(t.dim) > t.MaxBytes
	clear(t.leaving)
}

func (t *Table) fill(route int, call *link.Call) bool {
	l, out := &t.lanes[route], &t.leaving[route]
	// A partition must hear this trainer's clock even if it gets no row.
	announce := !out.begun && l.want&Fetch != 0 && protocol.Waits(t.Mode)
	if !out.begun {
		*out = leaving{t.prepare(route), true}
	}
	n := min(len(out.IDs), protocol.RowsPerCall(t.dim))
	if n == 0 && !announce {
		return false
	}
	b := partition.Block{IDs: out.IDs[:n], Values: out.Values[:n*t.dim]}
	amends := t.clearing && !t.Compression.Push.Exact()
	if t.counted || amends {
		b.Meta = out.Meta[:n]
	}
	out.Block = partition.Block{IDs: out.IDs[n:], Values: out.Values[n*t.dim:], Meta: out.Meta[n:]}
	if call.Request.Rows = uint32(n); t.Mode == nil && t.Compression.Push.Exact() {
		call.Request.Op, call.Request.Full, call.Body = wire.Op_OP_PUSH, t.counted, partition.PackFor(t.Routes[route].Conn(), b)
		return true
	}
	x := t.terms(l, call)
	x.More, x.Pushed, x.Counts, b.Meta = len(out.IDs) > 0, t.frozen.pushes > 0, b.Meta, nil
	if amends {
		x.Amends = []uint32{0}
	}
	switch spec, feedback := t.codec(t.clearing); {
	case n == 0:
	case t.Compression.Push.Exact():
		call.Body = partition.Pack(b)
	case feedback:
		room, decoded := partition.Floats(len(b.Values))
		defer room.Release()
		call.Body, x.Coded = partition.SqueezeRows(spec.Format, b.IDs, b.Values, decoded, t.dim), true
		kernel.Axpy(b.Values, -1, decoded)
		for i, id := range b.IDs {
			if left := b.Values[i*t.dim:][:t.dim]; kernel.MaxAbs(left) != 0 {
				t.rest.add(id, left, 0)
			}
		}
	default:
		call.Body, x.Coded = partition.SqueezeRows(spec.Format, b.IDs, b.Values, nil, t.dim), true
	}
	return true
}

// prepare returns the rows that the flight takes to a partition.
func (t *Table) prepare(p int) partition.Block {
	r := t.frozen
	if t.mean && r.pushes > 0 {
		kernel.Scale(r.grads[p], 1/float32(r.pushes), r.grads[p])
	}
	if t.Compression.Push.Exact() {
		return partition.Block{IDs: r.IDs[p], Values: r.grads[p], Meta: r.counts[p]}
	}
	t.reclaim(p)
	spec, _ := t.codec(t.clearing)
	grad := func(i int) []float32 { return r.grads[p][i*t.dim:][:t.dim] }
	weights := make([]float32, len(r.IDs[p]))
	for i := 0; i < len(weights) && spec.Pick == codec.Top; i++ {
		weights[i] = kernel.Dot(grad(i), grad(i))
	}
	var chosen []int
	partition.Choose(spec, weights, func(i int) { chosen = append(chosen, i) })
	for i, id := range r.IDs[p] {
		if _, ok := slices.BinarySearch(chosen, i); !ok {
			t.rest.add(id, grad(i), r.counts[p][i])
		}
	}
	slices.SortFunc(chosen, func(i, j int) int { return cmp.Compare(r.IDs[p][i], r.IDs[p][j]) })
	b := partition.Block{Values: make([]float32, 0, len(chosen)*t.dim)}
	for _, i := range chosen {
		b.IDs, b.Values, b.Meta = append(b.IDs, r.IDs[p][i]), append(b.Values, grad(i)...), append(b.Meta, r.counts[p][i])
	}
	return b
}

// reclaim moves what was held back into the frozen rows: of those rows or, when clearing, of all.
func (t *Table) reclaim(p int) {
	move := func(at int) {
		if left := t.rest.grads[p][at*t.dim:][:t.dim]; kernel.MaxAbs(left) != 0 {
			t.frozen.add(t.rest.IDs[p][at], left, t.rest.counts[p][at])
			clear(left)
			t.rest.counts[p][at] = 0
		}
	}
	if t.clearing {
		for at := range t.rest.IDs[p] {
			move(at)
		}
		return
	}
	for _, id := range t.frozen.IDs[p] {
		if at, held := t.rest.Find(id); held {
			move(at)
		}
	}
}

func (t *Table) install(int, *link.Call) error { return nil }

// refuse forgets what was held back of rows that are not finite.
func (t *Table) refuse(route int, _ *link.Call) {
	for left := range slices.Chunk(t.rest.grads[route], t.dim) {
		if !partition.Finite(kernel.MaxAbs(left)) {
			clear(left)
		}
	}
}
