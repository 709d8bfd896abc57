package dataset

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strings"
)

// tally is what the survey has seen in a column that may be numeric.
type tally struct {
	numbers, texts  int64
	shortest        int // of the cells that are not missing
	longest         int
	padded          bool // some number has a leading zero
	huge            bool // some whole number has more digits than a float64 keeps
	commas          bool // some number has a mark, and a comma sets off decimals
	withUnits       int64
	text, ambiguity *sighting // the first of each
}

type sighting struct {
	place
	cell []byte
}

// unitTrials is how many of a column's texts are tried as a number with a unit.
const unitTrials = 50

var numberWithUnit = regexp.MustCompile(`^[-+]?\d+([.,]\d+ ?| )[\pL°][\pL/²³.]{0,7}$|^[A-Z]{3} [-+]?\d+[.,]\d+$`)

// plainlyText reports that the column's cells are not worth parsing any more.
func (t *tally) plainlyText() bool { return t.texts > 200 && t.texts > 2*t.numbers }

// date returns the column's first text if all of them are about as long, as dates of one spelling are.
func (t *tally) date() string {
	if t.longest-t.shortest > len("September 30")-len("May 1") || t.longest > 40 {
		return ""
	}
	return string(t.text.cell)
}

// codes reports that a column with text holds codes of one length, such as hashes, some of which
// happen to read as numbers. Short measures, such as years, are of one length too.
func (t *tally) codes(measures bool) bool {
	if t.shortest != t.longest || t.longest < 4 || t.withUnits > 0 {
		return false
	}
	return t.padded || (!measures || t.longest >= 8) && bytes.ContainsAny(t.text.cell, "0123456789")
}

func (t *tally) add(cell []byte, d decimals, at *place) (float64, bool) {
	value, r := parseCell(cell, d)
	if r == isMissing {
		return 0, false
	}
	if t.numbers+t.texts == 0 {
		t.shortest = len(cell)
	}
	t.shortest, t.longest = min(t.shortest, len(cell)), max(t.longest, len(cell))
	if r == isText {
		if t.texts++; t.text == nil {
			t.text = &sighting{*at, slices.Clone(cell)}
		}
		if t.texts <= unitTrials && len(cell) <= maxSpelled && numberWithUnit.Match(cell) {
			t.withUnits++
		}
		return 0, false
	}
	if t.numbers++; r == isAmbiguous && t.ambiguity == nil {
		t.ambiguity = &sighting{*at, slices.Clone(cell)}
	}
	t.padded = t.padded || cell[0] == '0' && len(cell) > 2 && allDigits(cell)
	t.huge = t.huge || math.Abs(value) >= 1<<53 && allDigits(bytes.TrimPrefix(cell, []byte("-")))
	t.commas = t.commas || d == decimalComma && bytes.ContainsAny(cell, ".,")
	return value, true
}

// settleColumns decides which of the columns that may be numeric are.
func (s *surveyor) settleColumns(files string) error {
	observed := map[uint64][]observation{}
	for _, e := range s.Sample {
		for _, n := range e.Numbers {
			observed[n.ID] = append(observed[n.ID], observation{n.Value, e.Positive})
		}
	}
	var idLike []string
	numeric := map[uint64]bool{}
	for i := range s.Schema.Columns {
		c := &s.Schema.Columns[i]
		if c.Kind == Numeric {
			values := groupByValue(observed[s.ids[i]])
			var err error
			if c.Kind, err = s.kindOf(i, len(values)); err != nil {
				return err
			}
			s.Schema.DecimalComma = s.Schema.DecimalComma || c.Kind == Numeric && s.tallies[i].commas
			if c.Kind == Numeric && looksLikeIDs(c.Name, &s.tallies[i], values) {
				idLike = append(idLike, s.Schema.column(i))
			}
		}
		numeric[s.ids[i]] = c.Kind == Numeric
	}
	if s.Schema.features() == 0 {
		return invalid("%s: no column but the label has values, so there is nothing to learn from", files)
	}
	if len(idLike) > 0 {
		s.hint("some columns look like ids but are read as numbers; if their order means nothing, add --categorical %s (or --categorical all)", shellWord(strings.Join(idLike, ",")))
	}
	for i := range s.Sample {
		s.Sample[i].Numbers = slices.DeleteFunc(s.Sample[i].Numbers, func(n Number) bool { return !numeric[n.ID] })
	}
	return nil
}

// kindOf judges column i, which holds so many distinct numbers in the sample.
func (s *surveyor) kindOf(i, distinct int) (Kind, error) {
	t, name := &s.tallies[i], s.Schema.column(i)
	// With a few numbers that repeat, as in 1, 2, 3 and "4+", categories lose nothing.
	measures := t.numbers >= 4*t.texts && (distinct > 20 || t.numbers < 5*int64(distinct))
	switch {
	case t.numbers+t.texts == 0:
		return Ignored, nil
	case t.texts == 0 && t.ambiguity != nil:
		return "", ambiguous(t.ambiguity.place, t.ambiguity.cell, name)
	case t.texts == 0:
		return Numeric, nil
	case t.numbers == 0 && len(t.text.cell) <= maxSpelled && dateOrTime.Match(t.text.cell):
		s.Schema.Columns[i].Date = t.date()
		s.hint("%v: column %s holds dates or times, such as %s, and is read as categories, so a new one counts for nothing; to learn from it, add columns such as the weekday and the hour", t.text.place, show(name), show(t.text.cell))
	case t.codes(measures):
	case measures:
		return "", invalid("%v: %s is not a number, but most of column %s is; correct or empty the cell, or add --categorical %s", t.text.place, show(t.text.cell), show(name), shellWord(name))
	case t.numbers > t.texts:
		s.hint("%v: %s is not a number, so all of column %s is read as categories", t.text.place, show(t.text.cell), show(name))
	case t.withUnits == min(t.texts, unitTrials):
		s.hint("%v: column %s holds numbers with units, such as %s, and is read as categories; remove the units to have it read as numbers", t.text.place, show(name), show(t.text.cell))
	}
	return Category, nil
}

var plainWord = regexp.MustCompile(`^[\pL\d_,.-]+$`)

// shellWord spells a flag's value so that it can be pasted into a shell.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
