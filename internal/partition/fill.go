package partition

// Fill is how full one partition of a table is.
type Fill struct{ Rows, Room, Bytes int64 }

// Fill returns zero for a dense partition.
func (p *Partition) Fill() Fill {
	t, ok := p.content.(*table)
	if !ok {
		return Fill{}
	}
	rows, room := t.store.Fill()
	return Fill{int64(rows), int64(room), t.store.Bytes()}
}
