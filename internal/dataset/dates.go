package dataset

import (
	"bytes"
	"regexp"
	"slices"
)

const monthName = `(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?`

var dateOrTime = regexp.MustCompile(`^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|` +
	`\d\d?[- ]` + monthName + `[- ]\d\d(\d\d)?|` + monthName + ` \d\d?, \d{4})([ T]\d\d?:\d\d.*)?$|^\d\d?:\d\d(:\d\d)?$`)

var year, digits, letters = regexp.MustCompile(`\d{4}`), regexp.MustCompile(`\d\d?`), regexp.MustCompile(`\pL+`)

// dateSpelling is equal for dates that are written alike, up to their minutes.
func dateSpelling(cell []byte) string {
	cell, _, _ = bytes.Cut(cell[:min(len(cell), maxSpelled)], []byte(":"))
	return digits.ReplaceAllString(year.ReplaceAllString(letters.ReplaceAllString(string(cell), "a"), "Y"), "9")
}

// checkDates refuses a file whose dates are spelled otherwise than in training, as after a
// spreadsheet has saved it. They are categories, so all would silently count for nothing.
func (s *Schema) checkDates(h *head, l *layout) error {
	for i, c := range s.Columns {
		if c.Date == "" {
			continue
		}
		given := func(r row) bool { return r.line >= l.firstLine && !missing(r.cell(l.positions[i])) }
		want := dateSpelling([]byte(c.Date))
		alike := func(r row) bool { return given(r) && dateSpelling(r.cell(l.positions[i])) == want }
		if first := slices.IndexFunc(h.rows, given); first >= 0 && !slices.ContainsFunc(h.rows, alike) {
			return invalid("%v: column %s holds %s, and training had dates such as %s; spell them as training did",
				h.at(first), show(s.column(i)), show(h.rows[first].cell(l.positions[i])), show(c.Date))
		}
	}
	return nil
}
