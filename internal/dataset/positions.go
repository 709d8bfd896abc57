package dataset

import "slices"

// matchPositions is match for a file whose columns cannot be found by name.
func (s *Schema) matchPositions(h *head, trainedWithNames, needLabel bool) (*layout, error) {
	label, all := s.labelColumn(), len(s.Columns)
	hasLabel, fits := s.fitsWithLabel(h, needLabel)
	top := slices.IndexFunc(h.rows, func(r row) bool {
		return len(r.cells) >= h.width && (!needLabel || 2*filled(r.cells) > h.width) || len(r.cells) > 1 && (!hasLabel || s.isLabel(r.cell(label)))
	})
	if top < 0 || h.parquet {
		top = 0
	}
	first := h.rows[top]
	if !fits {
		return nil, invalid("%v has %d columns, and training had %d with the label; give the same columns, or a header that names them", h.at(top), h.width, all)
	}
	named := h.namesNumbers(top)
	if hasLabel && len(h.rows) > top+1 && s.isLabel(h.rows[top+1].cell(label)) {
		_, r := parseCell(first.cell(label), decimalPoint)
		named = h.numbersColumns(top) || r == isText && (named || !s.isLabel(first.cell(label)) && !h.labelLike(top, label) && !s.hasNumbers(first))
	}
	if named && trainedWithNames {
		return nil, invalid("%v names the columns %s; use the names that training had, such as %s", h.at(top), list(first.cells), show(s.column(all-1)))
	}
	l := h.layoutAt(top, named || h.parquet)
	l.width = h.width
	for i := range all {
		position := i
		if !hasLabel && i > label {
			position--
		}
		if !hasLabel && i == label || position >= l.width {
			position = -1
		}
		l.positions = append(l.positions, position)
	}
	return l, nil
}

// fitsWithLabel reports whether a file is as wide as training's, with the label or without. Columns
// with no values at the end of either do not count, as a separator after each row makes one.
func (s *Schema) fitsWithLabel(h *head, needLabel bool) (hasLabel, fits bool) {
	needed, given, labels := len(s.Columns), 0, 0
	for s.Columns[needed-1].Kind == Ignored {
		needed--
	}
	classes, label := s.labels(), s.labelColumn()
	for _, r := range h.rows {
		n := min(len(r.cells), h.width)
		for n > given && len(r.cells[n-1]) == 0 {
			n--
		}
		given = max(given, n)
		if cell := r.cell(label); missing(cell) || !needLabel && classes.find(string(cell)) >= 0 {
			labels++
		}
	}
	with := h.width >= needed && given <= len(s.Columns)
	without := !needLabel && h.width >= needed-1 && given < len(s.Columns)
	return with && (!without || 2*labels >= len(h.rows)), with || without
}

// hasNumbers reports whether a row has a number in most of the columns that may be numeric.
func (s *Schema) hasNumbers(r row) bool {
	lead := 0
	for i, c := range s.Columns {
		if _, reading := parseCell(r.cell(i), decimalPoint); c.Kind == Numeric && reading == isNumber {
			lead++
		} else if c.Kind == Numeric && reading == isText {
			lead--
		}
	}
	return lead > 0
}

func (s *Schema) isLabel(cell []byte) bool {
	if s.Positive == "" { // a survey is under way
		_, r := parseCell(cell, decimalPoint)
		return r == isNumber
	}
	return s.labels().find(string(cell)) >= 0
}
