package partition

import (
	"fmt"
	"maps"
	"testing"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/wire"
)

// saver keeps a table's rows by scans of what has changed.
type saver struct {
	rows map[uint64]string
	mark uint64
	of   *Partition // that gave the mark
}

// scan brings the rows up to date from any copy, and returns how many came.
func (s *saver) scan(t testingT, p *Partition, track bool) (rows int, partial bool) {
	call := &link.Call{Request: wire.Request{Op: wire.Op_OP_SCAN, Full: true, Since: s.mark, Track: track}}
	must(t, p.Handle(call))
	row, reply := p.content.(*table).row, &call.Reply
	b, ok := Unpack(call.Answer.Bytes(), row.Rows(reply.Rows, true))
	if !ok || reply.More || reply.Partial && p != s.of {
		t.Fatal("the answer to a scan is", reply)
	}
	if !reply.Partial {
		s.rows = map[uint64]string{}
	}
	for i, id := range b.IDs {
		s.rows[id] = fmt.Sprint(b.Values[i*row.Values:][:row.Values], b.State[i*row.State:][:row.State])
	}
	s.mark, s.of = reply.Mark, p
	return len(b.IDs), reply.Partial
}

// save has each copy's saver catch up, now and then from another copy, as after a failover.
func (g *group) save() {
	var whole saver
	whole.scan(g, g.all[0], false)
	for i, p := range g.all {
		if g.oneIn(8) {
			p = pick(g.script, g.all...)
		}
		rows, partial := g.savers[i].scan(g, p, true)
		if !maps.Equal(g.savers[i].rows, whole.rows) {
			g.Fatalf("saver %d has\n%v\nand the table\n%v", i, g.savers[i].rows, whole.rows)
		}
		origin := [...]string{"the primary", "a replayed copy", "an imaged copy"}[i]
		g.see("an increment from "+origin, p == g.all[i] && partial && 0 < rows && rows < len(whole.rows))
	}
}

func TestARowThatChangesBehindAScanIsInTheNext(t *testing.T) {
	p := open(t, specOf(&wire.Variable{Table: &wire.Table{Dim: wideDim}}, nil, 1), nil)
	page := func(p *Partition, since, cursor uint64) *wire.Reply {
		call := &link.Call{Request: wire.Request{Op: wire.Op_OP_SCAN, Track: true, Since: since, Cursor: cursor}}
		must(t, p.Handle(call))
		return &call.Reply
	}
	pushRows(t, p, 0, 0, 300)
	first := page(p, 0, 0)
	pushRows(t, p, 1, 0, 7)
	second := page(p, 0, first.Cursor)
	if !first.More || second.More || first.Rows+second.Rows != 300 || first.Mark != second.Mark {
		t.Fatalf("the pages are %v and %v", first, second)
	}
	if next := page(p, first.Mark, 0); !next.Partial || next.Rows != 7 {
		t.Fatalf("the next scan is %v", next)
	}
	// A copy that takes over in the middle has the rest of the rows, and shows by its mark that it has not tracked.
	heir := clone(t, p, specOf(p.content.(*table).placement.Variable, nil, 1), nil)
	if rest := page(heir, 0, first.Cursor); rest.Rows != second.Rows || rest.Mark == first.Mark || page(heir, rest.Mark, 0).Partial {
		t.Fatalf("the copy's page is %v", rest)
	}
}
