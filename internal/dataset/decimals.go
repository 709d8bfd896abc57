package dataset

import (
	"bytes"
	"slices"
	"strings"
)

// decimals settles the decimal mark of each column: by the user's word, by the column's own numbers, by
// those of the file's numeric columns, or by what is usual with its separator, unless training had decimal commas.
func (h *head) decimals(l *layout, stated string, trainedOnCommas bool) []decimals {
	marks := make([]decimals, l.width)
	if stated == "point" {
		return marks
	}
	spelled := func(i int) bool { return !h.parquet || !h.typed[i] }
	examples := slices.DeleteFunc(slices.Clone(h.rows), func(r row) bool {
		return r.line < l.firstLine || len(r.cells) < l.width || l.repeatsHeader(r.cells)
	})
	votes := make([]decimalVotes, l.width)
	var file decimalVotes
	for i := range votes {
		for _, r := range examples {
			if spelled(i) {
				votes[i].add(r.cell(i))
			}
		}
		// Among texts, 3,7 may be a list and 3.7 a version.
		if votes[i].point+votes[i].comma > 0 && !slices.ContainsFunc(examples, func(r row) bool { return isWords(r.cell(i)) }) {
			file.point += votes[i].point
			file.comma += votes[i].comma
		}
	}
	usual := map[byte]decimals{',': decimalPoint, ';': unsettled, '\t': likelyPoint, '|': likelyPoint, ' ': likelyPoint}[h.separator]
	if trainedOnCommas {
		usual = unsettled
	}
	for i := range marks {
		if spelled(i) && stated == "comma" {
			marks[i] = decimalComma
		} else if spelled(i) {
			marks[i] = votes[i].column(file.winner(usual))
		}
	}
	return marks
}

func isWords(cell []byte) bool {
	_, r := parseCell(cell, unsettled)
	return r == isText
}

// decimalVotes counts the cells whose decimal mark is beyond doubt.
type decimalVotes struct {
	point, comma   int
	twoWays, whole bool // some cell is like 1.234; some has no mark
}

func (v *decimalVotes) add(cell []byte) {
	if len(cell) > maxSpelled {
		return
	}
	if !bytes.ContainsAny(cell, ".,") {
		v.whole = v.whole || allDigits(cell)
		return
	}
	v.twoWays = v.twoWays || twoWays(cell)
	text := undecorated(string(cell))
	if _, r := parseSpelled(text, unsettled); r != isNumber {
		return
	}
	switch last := strings.LastIndexAny(text, ".,"); {
	case strings.IndexByte(text, text[last]) != last: // a mark that repeats groups thousands
		if text[last] == ',' {
			v.point++
		}
	case text[last] == '.':
		v.point++
	default:
		v.comma++
	}
}

// column settles one column's mark. Where it has both, a mark is never taken for thousands.
func (v decimalVotes) column(otherwise decimals) decimals {
	switch mark, both := v.winner(otherwise), v.point > 0 && v.comma > 0; {
	case both && v.point > v.comma:
		return likelyPoint
	case both, mark == likelyPoint && v.twoWays && v.whole: // as in 55 and 1.689
		return unsettled
	default:
		return mark
	}
}

func (v decimalVotes) winner(otherwise decimals) decimals {
	switch {
	case v.point > v.comma:
		return decimalPoint
	case v.comma > v.point:
		return decimalComma
	}
	return otherwise
}
