package partition

import (
	"cmp"
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/wire"
)

func (d *dense) image(head *wire.Image) [][]byte {
	for i := range d.pieces {
		p := &d.pieces[i]
		image := &wire.Image_Piece{
			Values: p.values, State: p.state, Step: p.rule.Step(), Hearsay: p.image(), Round: p.round.image(), Velocity: p.velocity,
		}
		if len(image.Round.GetSessions()) > 0 {
			image.Sum = p.sum
		}
		head.Pieces = append(head.Pieces, image)
	}
	for _, h := range slices.SortedFunc(maps.Keys(d.mirrors), func(a, b holder) int {
		return cmp.Or(cmp.Compare(a.session, b.session), cmp.Compare(a.stream, b.stream))
	}) {
		m := d.mirrors[h]
		head.Mirrors = append(head.Mirrors, &wire.Image_Mirror{
			Session: h.session, Stream: h.stream, Values: m.values, Lag: m.lag, Serial: m.serial, Exact: m.exact,
		})
	}
	return nil
}

func (d *dense) restore(head *wire.Image) ([]*rowstore.Loader, error) {
	if len(head.Pieces) != len(d.pieces) || head.Table != nil {
		return nil, errImage
	}
	d.version = head.Changes
	for i, image := range head.Pieces {
		if err := d.restorePiece(&d.pieces[i], image); err != nil {
			return nil, err
		}
	}
	for _, image := range head.Mirrors {
		h := holder{image.Session, image.Stream}
		if len(image.Values) != len(d.values) || len(image.Lag) != 0 && len(image.Lag) != len(d.values) || d.mirrors[h] != nil {
			return nil, errImage
		}
		m := &mirror{values: image.Values, lag: image.Lag, serial: image.Serial, exact: image.Exact, paid: d.mirrorBytes(len(image.Lag) > 0)}
		if err := d.account.Take(m.paid); err != nil {
			return nil, err
		}
		d.mirrors[h] = m
	}
	return nil, nil
}

func (d *dense) restorePiece(p *piece, image *wire.Image_Piece) error {
	if err := p.round.restore(image.Round); err != nil {
		return err
	}
	sum := min(len(image.Round.GetSessions()), 1) * len(p.values)
	if len(image.Values) != len(p.values) || len(image.State) != len(p.state) || len(image.Sum) != sum ||
		len(image.Velocity) != 0 && len(image.Velocity) != p.round.velocityLen(len(p.values)) {
		return errImage
	}
	if len(image.Sum)+len(image.Velocity) > 0 {
		if err := d.payRound(p); err != nil {
			return err
		}
	}
	copy(p.values, image.Values)
	copy(p.state, image.State)
	p.rule.SetStep(image.Step)
	p.restore(image.Hearsay)
	p.sum, p.velocity = image.Sum, image.Velocity
	return nil
}
