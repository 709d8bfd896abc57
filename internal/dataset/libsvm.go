package dataset

import (
	"bytes"
	"math"
)

// cutToken returns the first word of a LIBSVM line, which is empty at its end or at a comment.
func cutToken(text []byte) (token, rest []byte) {
	from := 0
	for from < len(text) && text[from] <= ' ' {
		from++
	}
	end := from
	for end < len(text) && text[end] > ' ' && text[end] != '#' {
		end++
	}
	return text[from:end], text[end:]
}

// parseLIBSVM appends the features of a line to numbers, and returns the line's label if it has one.
// A feature is id:value, a bare id for id:1, or libffm's field:id:value.
func parseLIBSVM(text []byte, at place, numbers []Number) (label []byte, _ []Number, err error) {
	if first, rest := cutToken(text); bytes.IndexByte(first, ':') < 0 {
		label, text = first, rest
	}
	for {
		var token []byte
		if token, text = cutToken(text); len(token) == 0 {
			return label, numbers, nil
		}
		switch n, ok := parseFeature(token); {
		case ok && n.Value != 0:
			numbers = append(numbers, n)
		case !ok && !bytes.HasPrefix(token, []byte("qid:")):
			return nil, nil, invalid("%v: %s is not a LIBSVM feature; write ID:VALUE, with a whole number from 0 to 2^64-1 and a finite number", at, show(token))
		}
	}
}

func parseFeature(token []byte) (Number, bool) {
	id, rest, ok := cutID(token)
	if !ok || len(rest) == 0 || string(rest) == ":1" {
		return Number{id, 1}, ok
	}
	if value, ok := parsePlain(rest[1:]); ok {
		return Number{id, value}, true
	}
	if id, rest, ok = cutID(rest[1:]); !ok || len(rest) == 0 {
		return Number{}, false
	}
	value, ok := parsePlain(rest[1:])
	return Number{id, value}, ok
}

// cutID reads the digits that end at a colon or at the end of the token.
func cutID(token []byte) (id uint64, rest []byte, ok bool) {
	for i, b := range token {
		digit := uint64(b - '0')
		if digit > 9 {
			return id, token[i:], i > 0 && b == ':'
		}
		if i >= 19 && id > (math.MaxUint64-digit)/10 {
			return 0, nil, false
		}
		id = id*10 + digit
	}
	return id, nil, len(token) > 0
}
