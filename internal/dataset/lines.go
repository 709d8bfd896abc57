package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// lines reads lines, and can look ahead without reading twice.
type lines struct {
	place                        // of the current line
	read  func() ([]byte, error) // its line is valid until the next call
	text  []byte                 // the current line, valid until next
	err   error

	held    []byte // the lines that peek has read and next has not, each with a line feed
	lengths []int  // theirs, without it
	ended   bool
}

// hole is a disk's sector that was never written. Shorter runs may be a cell's padding.
var hole [512]byte

// newLines reads lines that end in LF, CRLF or CR.
func newLines(path string, r io.Reader) *lines {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 64<<10), MaxLine+len("\r\n"))
	scanner.Split(new(lineSplitter).split)
	at := place{path: path}
	return &lines{place: at, read: func() ([]byte, error) {
		at.line++
		more := scanner.Scan()
		switch err := scanner.Err(); {
		case more && bytes.Contains(scanner.Bytes(), hole[:]):
			return nil, invalid("%v has a run of zero bytes, as a crash or an unfinished download leaves; copy the file again", at)
		case more && err == nil && len(scanner.Bytes()) <= MaxLine:
			return scanner.Bytes(), nil
		case more && err == nil || errors.Is(err, bufio.ErrTooLong):
			return nil, invalid("%v is longer than the limit of %d MiB; is this LIBSVM, CSV or TSV?", at, MaxLine>>20)
		case err != nil:
			return nil, err
		}
		return nil, io.EOF
	}}
}

// next moves to the next line. After it returns false, err is nil only at the end of the file.
func (l *lines) next() bool {
	l.line++
	if len(l.lengths) == 0 {
		return l.pull()
	}
	l.text, l.held, l.lengths = l.held[:l.lengths[0]], l.held[l.lengths[0]+1:], l.lengths[1:]
	return true
}

func (l *lines) pull() bool {
	if l.ended {
		return false
	}
	if l.text, l.err = l.read(); l.err == nil {
		return true
	}
	if l.ended = true; errors.Is(l.err, io.EOF) {
		l.err = nil
	}
	return false
}

const (
	headLines = 500
	headBytes = 1 << 20
)

// peek reads the first lines into held.
func (l *lines) peek() {
	for n := 0; n < headLines && (len(l.held) < headBytes || n < 3) && l.pull(); {
		l.held, l.lengths = append(append(l.held, l.text...), '\n'), append(l.lengths, len(l.text))
		if len(l.text) > 0 {
			n++
		} else if len(l.held) >= headBytes {
			break
		}
	}
}

// peeked returns the lines that peek has read, to be read apart from l.
func (l *lines) peeked() *lines {
	return &lines{place: l.place, held: l.held, lengths: l.lengths, ended: true}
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
