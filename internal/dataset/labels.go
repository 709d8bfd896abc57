package dataset

import (
	"strconv"
	"strings"
)

// labelKey is equal for two spellings of one label: 1, +1, 1.0, True and yes; "Spam" and "spam.".
func labelKey(text string) string {
	if value, r := parseCell([]byte(text), decimalComma); r == isNumber && !strings.ContainsAny(text, "$%") {
		if plain, ok := parsePlain([]byte(text)); ok {
			value = plain
		}
		return strconv.FormatFloat(value+0, 'g', -1, 64) // adding 0 turns -0 into 0
	}
	switch key := strings.TrimSuffix(strings.ToLower(text), "."); key {
	case "true", "t", "yes", "y":
		return "1"
	case "false", "f", "no", "n":
		return "0"
	default:
		return key
	}
}

func meansNo(key string) bool { return key == "0" || key == "-1" }

// labels sorts the spellings of labels into two classes.
type labels struct {
	names  []string // each class as it was first spelled
	places []place  // and where, in a survey
	column string   // for messages; "" in LIBSVM
	fixed  bool     // the classes come from a schema
	seen   map[string]int
	short  [256]uint8 // one more than the class of each one-byte label so far
}

func (s *Schema) labels() *labels {
	l := &labels{seen: map[string]int{}}
	if s.Positive != "" {
		l.names, l.fixed = []string{s.Negative, s.Positive}, true
	}
	if s.Format == Table {
		l.column = s.column(s.labelColumn())
	}
	return l
}

// class returns 0 or 1. Under a schema 1 is positive; in a survey it is the label that came second.
func (l *labels) class(text []byte, at place) (int, error) {
	if len(text) == 1 && l.short[text[0]] > 0 {
		return int(l.short[text[0]]) - 1, nil
	}
	if class, ok := l.seen[string(text)]; ok {
		return class, nil
	}
	if len(text) == 0 {
		return 0, invalid("%v has no label; fill it in, or remove the line (such as a row of units or totals)", at)
	}
	class := l.find(string(text))
	switch {
	case class >= 0:
	case l.fixed:
		return 0, invalid("%v has the label %s, but training had %s and %s; correct the line", at, show(text), show(l.names[1]), show(l.names[0]))
	case len(l.names) == 2:
		remedy := "correct or remove the odd line"
		if l.column != "" {
			remedy += ", or choose another column than " + show(l.column) + " with --label"
		}
		return 0, invalid("%v brings a third label, %s, after %s (%s) and %s (%s), and there must be two; %s",
			at, show(text), show(l.names[0]), l.places[0].within(), show(l.names[1]), l.places[1].within(), remedy)
	default:
		class, l.names, l.places = len(l.names), append(l.names, string(text)), append(l.places, at)
	}
	if len(text) == 1 {
		l.short[text[0]] = uint8(class + 1)
	} else if len(l.seen) < 64 {
		l.seen[string(text)] = class
	}
	return class, nil
}

func (l *labels) find(text string) int {
	key := labelKey(text)
	for class, name := range l.names {
		if labelKey(name) == key {
			return class
		}
	}
	for class, name := range l.names {
		// A model trained on 1 and -1 reads a test file of 1 and 0.
		if l.fixed && meansNo(key) && meansNo(labelKey(name)) && labelKey(l.names[1-class]) == "1" {
			return class
		}
	}
	return -1
}

// positive returns the class that the user named, or else the one that plainly means yes.
func (l *labels) positive(named, files string) (int, error) {
	if len(l.names) < 2 {
		return 0, invalid("%s: every example has the label %s; training needs examples of two labels", files, show(l.names[0]))
	}
	both := show(l.names[0]) + " and " + show(l.names[1])
	if named != "" {
		if class := l.find(strings.TrimSpace(named)); class >= 0 {
			return class, nil
		}
		return 0, invalid("%s: no example has the label %s; give --positive one of %s", files, show(named), both)
	}
	if class := l.find("1"); class >= 0 && meansNo(labelKey(l.names[1-class])) {
		return class, nil
	}
	return 0, invalid("%s: the labels are %s; say which one to predict with --positive", files, both)
}
