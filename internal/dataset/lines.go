package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// lines reads lines that end in LF, CRLF or CR.
type lines struct {
	place   // of the current line
	scanner *bufio.Scanner
	text    []byte // the current line, valid until next
	err     error
}

func newLines(path string, r io.Reader) *lines {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 64<<10), MaxLine+len("\r\n"))
	scanner.Split(new(lineSplitter).split)
	return &lines{place: place{path: path}, scanner: scanner}
}

// next moves to the next line. After it returns false, err is nil only at the end of the file.
func (l *lines) next() bool {
	more := l.scanner.Scan()
	l.line++
	l.text = l.scanner.Bytes()
	if l.err = l.scanner.Err(); errors.Is(l.err, bufio.ErrTooLong) {
		l.err = invalid("%v is longer than the limit of %d MiB; is this LIBSVM, CSV or TSV?", l.place, MaxLine>>20)
	}
	return more && l.err == nil
}

// lineSplitter remembers how far it has looked, so that a long line is searched once and not once a read.
type lineSplitter struct{ searched int }

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := len(data)
	if i := bytes.IndexByte(data[s.searched:], '\n'); i >= 0 {
		end = s.searched + i
	}
	if i := bytes.IndexByte(data[s.searched:end], '\r'); i >= 0 {
		end = s.searched + i
	}
	rest := data[end:]
	if len(data) == 0 || !atEOF && (len(rest) == 0 || string(rest) == "\r") {
		s.searched = end
		return 0, nil, nil
	}
	s.searched = 0
	if bytes.HasPrefix(rest, []byte("\r\n")) {
		return end + 2, data[:end], nil
	}
	return min(end+1, len(data)), data[:end], nil
}
