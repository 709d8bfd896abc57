package dataset

import (
	"bytes"
	"encoding/csv"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"
)

// FuzzRead checks that any file is read or refused, and that every way of reading it agrees.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		clean, "1 qid:2 3:4 # c\n0 1:2:3\n", "t\n,a;\"b\n\"\r1;2,5\n0;\n", "1\ta\n0\t\"\"\"\n", "y a\n1 1 \"p \\\"q\"\n2 0 r\n",
		"1,2024-03-01,\n0,2024-03-02,\n", "0,1,2\n1,0.5,3\n0,1.5,4\n", ",a,b\n1,2,3,4\n0,5,6,7\n", "yes,\n1,y\nn,a\n1,b\n1,c\n", "0\n0\t1\n1\t1.5\n0\ta\n",
	} {
		f.Add(seed, "", seed)
	}
	f.Fuzz(func(t *testing.T, content, label, other string) {
		source, o := write(t, "data", content), Options{Label: label}
		summary, err := Survey(t.Context(), source, o, nil)
		if err != nil {
			wantError(t, err, source.Paths[0])
			return
		}
		examples, err := read(t, summary.Schema, source, Pass{})
		if err != nil || int64(len(examples)) != summary.Examples {
			t.Fatalf("the survey found %d examples, and reading %d, %v", summary.Examples, len(examples), err)
		}
		if scanned, err := scan(t, summary.Schema, source); !slices.Equal(scanned, examples) {
			t.Errorf("Scan gives %v, %v, and Read %v", scanned, err, examples)
		}
		if d := mustInspect(t, source, o); d.Examples != summary.Examples || d.Positives != summary.Positives {
			t.Errorf("got the description %+v, after %v", d, summary)
		}
		if _, err := read(t, summary.Schema, write(t, "other", other), Pass{Unlabelled: true}); err != nil {
			wantError(t, err, "other")
		}
	})
}

// FuzzRows checks that what encoding/csv accepts is cut into the same cells.
func FuzzRows(f *testing.F) {
	f.Add("a, b,\"c\"\"\nd\"\n" + strings.Repeat("0123456,é,,", 20) + "\n")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := allRows(text)
		peer := csv.NewReader(strings.NewReader(text))
		peer.FieldsPerRecord = -1
		records, peerErr := peer.ReadAll()
		if peerErr != nil || strings.Count(text, "\n") >= headLines || len(text) >= MaxColumns || strings.Contains(text, "\r") || strings.Contains(text, `\"`) && strings.Count(text, "\n") > 1 {
			return // a lone CR ends a line here, and the first line of a long cell may pass for Spark's
		}
		var want [][][]byte
		for _, record := range records {
			var cells [][]byte
			for _, cell := range record {
				cells = append(cells, trimPadding([]byte(cell)))
			}
			if filled(cells) > 0 {
				want = append(want, cells)
			}
		}
		if err != nil || !slices.EqualFunc(got, want, func(r row, cells [][]byte) bool { return slices.EqualFunc(r.cells, cells, bytes.Equal) }) {
			t.Errorf("got %v, %v; want %q", got, err, want)
		}
	})
}

// FuzzShortcuts checks the quick readings of pairs, numbers and categories against the general ones.
func FuzzShortcuts(f *testing.F) {
	for _, seed := range []string{"7:0.5", "12345678:1234567.12345678", "3:1", "1234567", "12,5", "68fd1e64", "Gävle", "new york."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, size := cutPlainPair([]byte(" " + text)); size > 0 {
			token, _ := cutToken([]byte(text))
			if want, ok := parseFeature(token); !ok || got != want || size != 1+len(token) {
				t.Errorf("got %v in %d bytes, want %v, %v", got, size, want, ok)
			}
		}
		cell := []byte(text + ",1234567")[:len(text)]
		for d := range unsettled + 1 {
			got, reading := parseCell(cell, d)
			if want, wantReading := parseSpelled(text, d); !missing(cell) && len(cell) <= maxSpelled && (got != want || reading != wantReading) || math.IsNaN(got) {
				t.Errorf("under %d got %v and reading %d, want %v and %d", d, got, reading, want, wantReading)
			}
		}
		if got, want := appendLower(nil, cell), bytes.ToLower(cell); !bytes.Equal(got, want) {
			t.Errorf("got the lower case %q, want %q", got, want)
		}
		plain := !slices.ContainsFunc(cell, func(b byte) bool { return byteClasses[b]&(upperByte|wideByte) != 0 })
		if len(cell) >= 4 && lowerASCII(cell) != plain || plain && !missing(cell) && !strings.Contains(text, ".") && categoryID(1, cell) != xxh3.HashSeed(cell, 1) {
			t.Errorf("the category is not hashed as it is spelled")
		}
	})
}

type endless string

func (e endless) Read(p []byte) (n int, _ error) {
	for n+len(e) <= len(p) || n == 0 {
		n += copy(p[n:], e)
	}
	return n, nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for start, c := range map[string]struct{ filler, want string }{
		"":         {"x", "line 1 is longer than the limit"},
		"1,2\n":    {",", "line 2 is longer than the limit"},
		"1,\"open": {strings.Repeat("x", 999) + "\n", "line 1 opens a quote that is still open"},
		"1,\"a":    {"\",\"\n", "line 1 has more than the limit of 65536 columns"},
	} {
		r := rows{lines: newLines("", io.MultiReader(strings.NewReader(start), endless(strings.Repeat(c.filler, 8)))), separator: ','}
		_, err := r.all()
		if err == nil {
			err = r.err
		}
		wantError(t, err, c.want)
	}
}
