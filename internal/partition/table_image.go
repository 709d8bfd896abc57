package partition

import (
	"cmp"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/wire"
)

const changeWords = 4

func (t *table) image(head *wire.Image) [][]byte {
	s := &t.sums
	store, rows := t.store.Image()
	head.Table = &wire.Image_Table{
		Store: store, Log: t.log.image(), Hearsay: t.hearsay.image(), Round: t.round.image(),
		Ids: s.IDs, Sums: s.Values, Counts: s.Meta, Trainers: s.trainers,
	}
	if t.velocity != nil {
		// An empty one may be left from a payload that was refused, here alone.
		if velocity, more := t.velocity.Image(); velocity.Rows > 0 {
			head.Table.Velocity, rows = velocity, append(rows, more...)
		}
	}
	return rows
}

func (t *table) restore(head *wire.Image) ([]*rowstore.Loader, error) {
	image := head.Table
	if image == nil || len(head.Pieces)+len(head.Mirrors) > 0 || image.Velocity != nil && t.round.velocityLen(1) == 0 {
		return nil, errImage
	}
	t.version = head.Changes
	t.hearsay.restore(image.Hearsay)
	if err := cmp.Or(t.round.restore(image.Round), t.log.restore(image.Log), t.restoreSums(image)); err != nil {
		return nil, err
	}
	t.payLog()
	rows, err := t.store.Load(image.Store)
	if err != nil || image.Velocity == nil {
		return []*rowstore.Loader{rows}, err
	}
	if err := t.makeVelocity(); err != nil {
		return nil, err
	}
	velocity, err := t.velocity.Load(image.Velocity)
	return []*rowstore.Loader{rows, velocity}, err
}

func (t *table) restoreSums(image *wire.Image_Table) error {
	s, n := &t.sums, len(image.Ids)
	if len(image.Sums) != n*t.row.Values || len(image.Counts) != n || len(image.Trainers) != n || n > 0 && len(image.Round.GetSessions()) == 0 {
		return errImage
	}
	if err := t.paySums(n); err != nil {
		return err
	}
	s.Block, s.trainers, s.at = Block{IDs: image.Ids, Values: image.Sums, Meta: image.Counts}, image.Trainers, make(map[uint64]int, n)
	for at, id := range s.IDs {
		s.at[id] = at
	}
	return nil
}

func (l *changeLog) image() *wire.Image_Log {
	image := &wire.Image_Log{
		Followers: protocol.CountsImage(l.followers), Last: l.last, Forgotten: l.forgotten, TidyAt: uint32(l.tidyAt),
		Changes: make([]uint64, 0, changeWords*len(l.entries)),
	}
	for _, c := range l.entries {
		image.Changes = append(image.Changes, c.id, c.number, c.writer, c.foreign)
	}
	return image
}

func (l *changeLog) restore(image *wire.Image_Log) error {
	if image == nil || len(image.Changes)%changeWords != 0 || max(len(image.Changes)/changeWords, int(image.TidyAt)) > maxChanges+maxChanges/2 {
		return errImage
	}
	l.followers, l.last, l.forgotten, l.tidyAt = protocol.LoadCounts(image.Followers), image.Last, image.Forgotten, int(image.TidyAt)
	l.latest = map[uint64]int{}
	for c := range slices.Chunk(image.Changes, changeWords) {
		if at, ok := l.latest[c[0]]; ok {
			l.entries[at].superseded = true
		}
		l.latest[c[0]], l.entries = len(l.entries), append(l.entries, change{id: c[0], number: c[1], writer: c[2], foreign: c[3]})
	}
	return nil
}
