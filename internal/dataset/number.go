package dataset

import (
	"bytes"
	"encoding/binary"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// decimals says what 1.234 and 1,234 mean in a column. Any other number speaks for itself.
type decimals uint8

const (
	decimalPoint decimals = iota
	decimalComma
	likelyPoint // 1.234 is a fraction, and 1,234 is ambiguous
	unsettled   // both are ambiguous
)

// reading is what a cell turned out to be.
type reading uint8

const (
	isText reading = iota
	isNumber
	isAmbiguous
	isMissing
)

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// parsePlain reads a finite number as programs write it. Short ones, where one division is exact,
// bypass strconv, which takes several times as long and allocates an error for every text.
func parsePlain(text []byte) (float64, bool) {
	digits, sign := text, 1.0
	if len(digits) > 0 && digits[0] == '-' {
		digits, sign = digits[1:], -1
	} else if len(digits) > 0 && digits[0] == '+' {
		digits = digits[1:]
	}
	var mantissa int64
	point, short := -1, len(digits) < len(powersOfTen)
	for i, b := range digits {
		switch {
		case b-'0' <= 9:
			mantissa = mantissa*10 + int64(b-'0')
		case b == '.' && point < 0:
			point = i
		case i > 0 && (b|0x20 == 'e' || b == '-' || b == '+'):
			short = false
		default:
			return 0, false
		}
	}
	switch {
	case !short:
		value, err := strconv.ParseFloat(string(text), 64)
		return value, err == nil
	case point < 0:
		return sign * float64(mantissa), len(digits) > 0
	}
	return sign * float64(mantissa) / powersOfTen[len(digits)-1-point], len(digits) > 1
}

// parseCell reads a cell of a column that may be numeric.
func parseCell(cell []byte, d decimals) (float64, reading) {
	if len(cell) == 0 {
		return 0, isMissing
	}
	if cap(cell) >= 8 { // a count, and then the separator
		if value, n := leadingDigits(binary.LittleEndian.Uint64(cell[:8])); n == len(cell) {
			return float64(int64(value)), isNumber
		}
	}
	if value, ok := parsePlain(cell); ok && (d == decimalPoint || d == likelyPoint || !twoWays(cell)) {
		return value, isNumber
	}
	if value, ok := parseComma(cell); ok && (d == decimalComma || !twoWays(cell)) {
		return value, isNumber
	}
	switch {
	case missing(cell), string(cell) == "None":
		return 0, isMissing
	case isCode(cell):
		return 0, isText
	}
	return parseSpelled(string(cell), d)
}

// parseComma is parsePlain for a short number with a decimal comma, which is too common for parseSpelled.
func parseComma(cell []byte) (float64, bool) {
	var room [32]byte
	comma := bytes.IndexByte(cell, ',')
	if comma < 0 || len(cell) > len(room) {
		return 0, false
	}
	plain := append(room[:0], cell...)
	plain[comma] = '.'
	return parsePlain(plain)
}

// isCode reports whether a cell is ASCII letters and digits, with a digit. Only parsePlain finds a number in such a cell.
func isCode(cell []byte) (digit bool) {
	for _, b := range cell {
		if b-'0' <= 9 {
			digit = true
		} else if (b|0x20)-'a' >= 26 {
			return false
		}
	}
	return digit
}

var (
	groupedByCommas = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(,\d\d)*(,\d{3})+(\.\d*)?$`)
	groupedByPoints = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$`)
	groupedBySpaces = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d*)?$`)
	dropSpaces      = strings.NewReplacer(" ", "", "'", "", "’", "")
)

// maxSpelled spares long texts the slow search for a number.
const maxSpelled = 100

// parseSpelled reads a number as people and spreadsheets write it: "12,5", "$1,200.50", "7 %".
func parseSpelled(text string, d decimals) (float64, reading) {
	if len(text) > maxSpelled {
		return 0, isText
	}
	text = undecorated(text)
	switch strings.ToLower(text) {
	case "none", "-", "--", "–", "—", ".", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!":
		return 0, isMissing
	case "inf", "+inf", "infinity", "+infinity", "∞":
		return math.Inf(1), isNumber
	case "-inf", "-infinity", "-∞":
		return math.Inf(-1), isNumber
	}
	result := isNumber
	switch ambiguous := twoWays([]byte(text)); {
	case ambiguous && (d == unsettled || d == likelyPoint && strings.Contains(text, ",")):
		result = isAmbiguous
	case ambiguous && d == decimalComma:
		text = strings.ReplaceAll(text, ".", "")
	case groupedByCommas.MatchString(text):
		text = strings.ReplaceAll(text, ",", "")
	case groupedByPoints.MatchString(text) && (d == decimalComma || d == unsettled || strings.Contains(text, ",")):
		text = strings.ReplaceAll(text, ".", "")
	case groupedBySpaces.MatchString(text):
		text = dropSpaces.Replace(text)
	}
	value, ok := parsePlain([]byte(strings.Replace(text, ",", ".", 1)))
	if !ok {
		return 0, isText
	}
	return value, result
}

// undecorated drops currency and percent signs, and spells digits and signs in ASCII.
func undecorated(text string) string {
	text = strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case r == '%' || unicode.Is(unicode.Sc, r):
			return -1
		case r == '−':
			return '-'
		case unicode.Is(unicode.No, r):
			return '?' // NFKC would turn 10² into 102
		}
		return r
	}, text))
	text = norm.NFKC.String(text)
	if len(text) > 2 && text[0] == '(' && text[len(text)-1] == ')' { // an accountant's minus
		return "-" + strings.TrimSpace(text[1:len(text)-1])
	}
	if digits, ok := strings.CutSuffix(text, "-"); ok && digits != "" && digits[0]-'0' <= 9 { // as SAP writes it
		return "-" + digits
	}
	return text
}

// twoWays reports whether text is like 1.234 or 12,345, whose mark may be a decimal or a thousands mark.
func twoWays(text []byte) bool {
	text = bytes.TrimLeft(text, "+-")
	mark := len(text) - 4
	return mark >= 1 && mark <= 3 && (text[mark] == '.' || text[mark] == ',') &&
		text[0] != '0' && allDigits(text[:mark]) && allDigits(text[mark+1:])
}

func allDigits(text []byte) bool {
	for _, b := range text {
		if b-'0' > 9 {
			return false
		}
	}
	return len(text) > 0
}
