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
		if len(numbers) > MaxFeatures {
			return nil, nil, invalid("%v has more than the limit of %d features; are its line ends missing?", at, MaxFeatures)
		}
		if n, size := cutPlainPair(text); size > 0 {
			if text = text[size:]; n.Value != 0 {
				numbers = append(numbers, n)
			}
			continue
		}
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

// cutPlainPair reads a space and a short pair such as 7:0.5, as nearly all are. For anything else, size is 0.
func cutPlainPair(text []byte) (_ Number, size int) {
	if len(text) < 4 || text[0] != ' ' {
		return Number{}, 0
	}
	id, n := leadingDigits(word(text[1:], ' '))
	if size = n + 2; n == 0 || size >= len(text) || text[size-1] != ':' {
		return Number{}, 0
	}
	if text[size] == '1' && (size+1 == len(text) || text[size+1] == ' ') {
		return Number{id, 1}, size + 1
	}
	whole, n := leadingDigits(word(text[size:], ' '))
	value := float64(int64(whole))
	if size += n; n < 8 && size < len(text) && text[size] == '.' {
		fraction, places := leadingDigits(word(text[size+1:], ' '))
		value, size = (float64(value*powersOfTen[places])+float64(int64(fraction)))/powersOfTen[places], size+1+places // exact but for the division
	}
	if n == 0 || size < len(text) && text[size] != ' ' {
		return Number{}, 0
	}
	return Number{id, value}, size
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
