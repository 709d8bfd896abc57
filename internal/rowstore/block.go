package rowstore

// Block is a run of rows, as they enter and leave a store.
type Block struct {
	IDs    []uint64
	Values []float32 // Dim a row
	State  []float32 // the rule's StateLen(Dim) a row
	Meta   []uint32  // MetaLen a row: frequency, and the low 32 bits of the step of the last push
}

// Set makes or overwrites rows, bypassing admission but not MaxBytes. Without State or Meta,
// those start afresh; a table that evicts nothing ignores Meta. Of repeated ids, the last wins.
// After an error, no row has changed.
func (s *Store) Set(b Block, step uint64) error {
	n := len(b.IDs)
	if len(b.Values) != n*s.dim {
		return invalid("got %d values for %d ids of dim %d, want %d", len(b.Values), n, s.dim, n*s.dim)
	}
	if len(b.State) != 0 && len(b.State) != n*s.stateLen || len(b.Meta) != 0 && len(b.Meta) != n*usageLen {
		return invalid("got %d floats of state and %d words of metadata for %d ids, want %d and %d a row",
			len(b.State), len(b.Meta), n, s.stateLen, usageLen)
	}
	s.SetStep(step)
	if err := s.Reserve(b.IDs); err != nil {
		return err
	}
	var g guesses
	for i, id := range b.IDs {
		if i%batchLen == 0 {
			s.guess(b.IDs[i:min(i+batchLen, n)], &g)
		}
		row := s.confirm(id, g[i%batchLen])
		if row == nil {
			row = s.add(id)
		}
		values, state := s.valuesAndState(row)
		copy(values, b.Values[i*s.dim:])
		if len(b.State) > 0 {
			copy(state, b.State[i*s.stateLen:])
		} else {
			s.updater.InitState(values, state)
		}
		frequency, last := uint32(1), s.now()
		if len(b.Meta) > 0 {
			frequency = max(1, b.Meta[i*usageLen])
			// A checkpoint taken during training has rows that were pushed after its step.
			if saved := b.Meta[i*usageLen+1]; int32(last-saved) > 0 {
				last = saved
			}
		}
		if s.setUsage(row, frequency, last); s.expired(row) {
			s.removals++
		}
	}
	s.wrote(b.IDs)
	return nil
}

// ScanSince returns up to limit rows from cursor on, in a block that is the caller's; full adds State
// and Meta. A scan starts at cursor 0, and the store may change between its pages: a row that
// exists throughout appears exactly once. Unless the mark is nil, it has only the rows made or changed after that.
func (s *Store) ScanSince(since *Mark, cursor uint64, limit int, full bool) (b Block, next uint64, done bool) {
	end := uint64(s.used)
	if cursor >= end {
		return Block{}, cursor, true
	}
	limit = min(max(limit, 1), int(end-cursor))
	b.IDs = make([]uint64, 0, limit)
	b.Values = make([]float32, 0, limit*s.dim)
	if full && s.stateLen > 0 {
		b.State = make([]float32, 0, limit*s.stateLen)
	}
	if full && s.evicts {
		b.Meta = make([]uint32, 0, limit*usageLen)
	}
	for ; cursor < end && len(b.IDs) < limit; cursor++ {
		if since != nil {
			if cursor = s.nextChanged(since, cursor); cursor == end {
				break
			}
		}
		row := s.rows.at(uint32(cursor))
		if !s.live(row) {
			continue
		}
		values, state := s.valuesAndState(row)
		b.IDs = append(b.IDs, *idAt(row))
		b.Values = append(b.Values, values...)
		if b.State != nil {
			b.State = append(b.State, state...)
		}
		if b.Meta != nil {
			b.Meta = append(b.Meta, usageAt(row).frequency, usageAt(row).last)
		}
	}
	return b, cursor, cursor == end
}
