package dataset

import (
	"bytes"
	"strings"
)

// decimals settles the decimal mark of each of n columns: by the user's word, by the column's own
// numbers, by the file's, or by what is usual with its separator, unless training had decimal commas.
func (h *head) decimals(n int, stated string, trainedOnCommas bool) []decimals {
	marks := make([]decimals, n)
	if stated == "point" {
		return marks
	}
	spelled := func(i int) bool { return !h.parquet || !h.typed[i] }
	votes := make([]decimalVotes, n)
	var file decimalVotes
	for i := range votes {
		for _, r := range h.rows {
			if spelled(i) {
				votes[i].add(r.cell(i))
			}
		}
		file.point += votes[i].point
		file.comma += votes[i].comma
	}
	usual := map[byte]decimals{',': decimalPoint, ';': unsettled, '\t': likelyPoint, '|': likelyPoint, ' ': likelyPoint}[h.separator]
	if trainedOnCommas {
		usual = unsettled
	}
	for i := range marks {
		if spelled(i) && stated == "comma" {
			marks[i] = decimalComma
		} else if spelled(i) {
			marks[i] = votes[i].winner(file.winner(usual))
		}
		if marks[i] == likelyPoint && votes[i].twoWays && votes[i].whole { // as in 55 and 1.689
			marks[i] = unsettled
		}
	}
	return marks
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

func (v decimalVotes) winner(otherwise decimals) decimals {
	switch {
	case v.point > v.comma:
		return decimalPoint
	case v.comma > v.point:
		return decimalComma
	}
	return otherwise
}
