package dataset

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// clicks returns rows shaped like Criteo's: a label, 13 counts and 26 hashes, some of them missing.
func clicks(rows int) string {
	r := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for range rows {
		text = fmt.Append(text, r.IntN(2))
		for column := range 39 {
			switch text = append(text, '\t'); {
			case column%3 == 0 && r.IntN(5) < 2:
			case column < 13:
				text = fmt.Append(text, r.IntN(1<<r.IntN(12)))
			default:
				text = fmt.Appendf(text, "%08x", uint32(scramble(r.Int64N(1000))))
			}
		}
		text = append(text, '\n')
	}
	return string(text)
}

// pairs returns LIBSVM lines of the same shape.
func pairs(rows int) string {
	r := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for range rows {
		text = fmt.Append(text, r.IntN(2))
		for id := range 13 {
			text = fmt.Appendf(text, " %d:%.3f", id, r.ExpFloat64())
		}
		for range 26 {
			text = fmt.Appendf(text, " %d:1", r.IntN(1<<24))
		}
		text = append(text, '\n')
	}
	return string(text)
}

// BenchmarkPasses times each pass that training makes over its data.
func BenchmarkPasses(b *testing.B) {
	const rows = 200000
	for name, generate := range map[string]func(int) string{"tsv": clicks, "svm": pairs} {
		source := write(b, "data."+name, generate(rows))
		run := func(pass string, f func() error) {
			b.Run(name+"/"+pass, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := f(); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
			})
		}
		summary, err := Survey(b.Context(), source, Options{}, nil)
		if err != nil {
			b.Fatal(err)
		}
		var kept [][]byte
		parser, err := summary.Schema.Scan(b.Context(), source, nil, func(row []byte) error {
			kept = append(kept, slices.Clone(row))
			return nil
		})
		if err != nil {
			b.Fatal(err)
		}
		run("survey", func() error {
			_, err := Survey(b.Context(), source, Options{}, nil)
			return err
		})
		run("scan", func() error {
			_, err := summary.Schema.Scan(b.Context(), source, nil, func([]byte) error { return nil })
			return err
		})
		run("parse", func() error {
			for _, row := range kept {
				if _, err := parser.Parse(row); err != nil {
					return err
				}
			}
			return nil
		})
	}
}
