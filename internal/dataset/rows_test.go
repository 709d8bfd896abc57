package dataset

import (
	"bytes"
	"encoding/csv"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	_ "github.com/braid-ml/braid/internal/seeded"
)

func TestRowsReadWhatCSVWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.SliceOfN(rapid.StringMatching(`([a",;][a",; \n]{0,4}[a",;])?`), 2, 5)).Draw(t, "rows")
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.UseCRLF = rapid.Bool().Draw(t, "crlf")
		if err := w.WriteAll(want); err != nil {
			t.Fatal(err)
		}
		var got [][]string
		for r := (rows{lines: newLines("", iotest.OneByteReader(&text)), separator: ','}); r.next(); {
			if err := r.split(); err != nil {
				t.Fatal(err)
			}
			var cells []string
			for _, cell := range r.cells {
				cells = append(cells, string(cell))
			}
			got = append(got, cells)
		}
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func allRows(text string) ([]row, error) {
	l := newLines("", strings.NewReader(text))
	l.peek()
	return (&rows{lines: l.peeked(), separator: ','}).all()
}

func TestEscapedQuotes(t *testing.T) {
	for line, want := range map[string][]string{
		`"say \"hi\"",x`:     {`say "hi"`, "x"},
		`"5\", used","a\\b"`: {`5", used`, `a\b`},
		`"C:\dir\","x"`:      {`C:\dir\`, "x"},
		`"a\""b",c`:          {`a\"b`, "c"},
	} {
		if got, err := allRows(line); err != nil || len(got) != 1 || !slices.EqualFunc(got[0].cells, want, func(a []byte, b string) bool { return string(a) == b }) {
			t.Errorf("%s: got %v, %v; want %q", line, got, err, want)
		}
	}
}

func TestPlainNumbersAgreeWithStrconv(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[-+]?\d{0,12}\.?\d{0,8}([eE.-]-?\d{0,3})?`).Draw(t, "text")
		want, err := strconv.ParseFloat(text, 64)
		if got, ok := parsePlain([]byte(text)); ok != (err == nil) || ok && got != want {
			t.Fatalf("got %v, %v; want %v, %v", got, ok, want, err)
		}
	})
}

func TestSpelledNumbers(t *testing.T) {
	for _, c := range []struct {
		cell    string
		marks   decimals
		value   float64
		reading reading
	}{
		{"1,234", decimalPoint, 1234, isNumber},
		{"1,234", decimalComma, 1.234, isNumber},
		{"-1.234", decimalComma, -1234, isNumber},
		{"1.234", likelyPoint, 1.234, isNumber},
		{"1,234", likelyPoint, 1.234, isAmbiguous},
		{"1.234", unsettled, 1.234, isAmbiguous},
		{"0,234", unsettled, 0.234, isNumber},
		{"1.234.567", unsettled, 1234567, isNumber},
		{"12,34,567.5", unsettled, 1234567.5, isNumber},
		{"1\u202f234,5", unsettled, 1234.5, isNumber},
		{"1,25E+03", decimalComma, 1250, isNumber},
		{"($5.00)", decimalPoint, -5, isNumber},
		{"5,5-", decimalComma, -5.5, isNumber},
		{"−7 %", decimalPoint, -7, isNumber},
		{"-Inf", decimalPoint, math.Inf(-1), isNumber},
		{"None", decimalPoint, 0, isMissing},
		{"192.168.100.200", decimalPoint, 0, isText},
		{"12e45678", decimalPoint, 0, isText},
		{"0x1p4", decimalPoint, 0, isText},
		{"10²", decimalPoint, 0, isText},
		{"1,2,3", decimalPoint, 0, isText},
	} {
		if value, reading := parseCell([]byte(c.cell), c.marks); value != c.value || reading != c.reading {
			t.Errorf("%q under %d: got %v and reading %d, want %v and %d", c.cell, c.marks, value, reading, c.value, c.reading)
		}
	}
}

func BenchmarkRows(b *testing.B) {
	text := strings.ReplaceAll(clicks(10000), "\t", ",")
	b.Run("rows", func(b *testing.B) {
		b.SetBytes(int64(len(text)))
		for b.Loop() {
			for r := (rows{lines: newLines("", strings.NewReader(text)), separator: ','}); r.next(); {
				_ = r.split()
			}
		}
	})
	b.Run("csv", func(b *testing.B) {
		b.SetBytes(int64(len(text)))
		for b.Loop() {
			r := csv.NewReader(strings.NewReader(text))
			r.ReuseRecord = true
			for err := error(nil); err == nil; {
				_, err = r.Read()
			}
		}
	})
}
