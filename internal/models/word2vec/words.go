package word2vec

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// maxWordBytes cuts runs of letters that no language has, such as base64.
const maxWordBytes = 200

// tokenizer finds words: runs of letters with their marks, in lower case and composed form.
// It is not safe for concurrent use.
type tokenizer struct {
	lower cases.Caser
	word  []byte
}

func newTokenizer() *tokenizer { return &tokenizer{lower: cases.Lower(language.Und)} }

// split calls emit with each word, and with nil at the end of each line and of the text.
// A word is valid until emit returns.
func (t *tokenizer) split(text []byte, emit func(word []byte)) {
	word, ascii := t.word[:0], true
	for i := 0; i <= len(text); i++ {
		c := byte('\n')
		if i < len(text) {
			c = text[i]
		}
		if lower := c | 0x20; lower-'a' < 26 {
			if len(word) < maxWordBytes {
				word = append(word, lower)
			}
			continue
		}
		if c >= utf8.RuneSelf {
			r, size := utf8.DecodeRune(text[i:])
			i += size - 1
			if r == 'İ' { // whose lower case outside Turkish keeps a second dot
				r = 'i'
			}
			if !separates(r) {
				if len(word) < maxWordBytes && (unicode.IsLetter(r) || unicode.IsMark(r) && len(word) > 0) {
					word, ascii = utf8.AppendRune(word, r), false
				}
				continue
			}
		}
		if !ascii {
			word = norm.NFC.Bytes(t.lower.Bytes(word))
		}
		if len(word) > 0 {
			emit(word)
		}
		word, ascii = word[:0], true
		if c == '\n' || c == '\r' {
			emit(nil)
		}
	}
	t.word = word
}

// separates reports whether r ends a word. Soft hyphens and joiners are unseen parts of one.
func separates(r rune) bool {
	const zeroWidthSpace = 0x200b
	return r == zeroWidthSpace || !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Cf)
}
