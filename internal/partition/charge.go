package partition

import (
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// Estimates of the bytes around the floats, with their places in maps.
const (
	pieceOverhead  = 1024
	mirrorOverhead = 128
	sumOverhead    = 64
	changeBytes    = 80
)

// DenseBytes returns the memory that one copy of a dense variable is charged, without what rounds and mirrors add.
func DenseBytes(v *wire.Variable) int64 {
	rule, err := update.New(v.GetRule())
	if err != nil {
		return 0 // no partition can be made of it
	}
	n := protocol.Values(v.GetShape())
	bytes := int64(n/protocol.PartitionValues) * pieceBytes(rule, protocol.PartitionValues)
	if rest := n % protocol.PartitionValues; rest > 0 {
		bytes += pieceBytes(rule, rest)
	}
	return bytes
}

func pieceBytes(rule *update.Updater, n int) int64 {
	return pieceOverhead + 4*int64(n+rule.StateLen(n))
}

// payRound pays for a piece's sum and velocity, while a payload can still be refused.
func (d *dense) payRound(p *piece) error {
	if p.paid > 0 {
		return nil
	}
	bytes := 4 * int64(len(p.values)+p.round.velocityLen(len(p.values)))
	if err := d.account.Take(bytes); err != nil {
		return err
	}
	p.paid = bytes
	return nil
}

func (d *dense) mirrorBytes(lags bool) int64 {
	if lags {
		return mirrorOverhead + 8*int64(len(d.values))
	}
	return mirrorOverhead + 4*int64(len(d.values))
}

// mirrorDue returns what is still to pay for the caller's mirror, which may be nil.
func (d *dense) mirrorDue(call *link.Call, m *mirror) int64 {
	bytes := d.mirrorBytes(geo.Rule(call.Request.Exchange.Combine).Blends())
	if m == nil {
		return bytes
	}
	return max(0, bytes-m.paid)
}

// payMirror pays before a call's payload is applied, since its answer must then not fail.
func (d *dense) payMirror(call *link.Call) error {
	if due := d.mirrorDue(call, d.mirrors[holder{call.Request.Session, call.Request.Stream}]); due > d.prepaid {
		if err := d.account.Take(due - d.prepaid); err != nil {
			return err
		}
		d.prepaid = due
	}
	return nil
}

// paySums pays for an open round of so many rows. Its memory is kept for the next.
func (t *table) paySums(rows int) error {
	if bytes := int64(rows) * int64(sumOverhead+4*t.row.Values); bytes > t.sums.paid {
		if err := t.account.Take(bytes - t.sums.paid); err != nil {
			return err
		}
		t.sums.paid = bytes
	}
	return nil
}

// payLog pays for the change log, which has a bound of its own and cannot refuse.
func (t *table) payLog() {
	bytes := changeBytes * int64(cap(t.log.entries))
	t.account.Adjust(bytes - t.logPaid)
	t.logPaid = bytes
}
