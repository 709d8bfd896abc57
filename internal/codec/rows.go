package codec

import "encoding/binary"

// Rows are a byte of format, their dim and their number as varints, and the values.
// Narrow rows share a scale, so that it stays a small part of what travels.
const minRowGroup = 32

// rowGroup returns the number of values to a scale.
func rowGroup(dim int) int {
	if dim >= minRowGroup {
		return dim
	}
	return (minRowGroup + dim - 1) / dim * dim
}

// RowsBound returns the bytes that AppendRows adds.
func RowsBound(f Format, rows, dim int) int {
	return 1 + numberSize(dim) + numberSize(rows) + valuesSize(f, rows*dim, rowGroup(dim))
}

// AppendRows writes whole rows of dim values each.
func (c *Coder) AppendRows(dst []byte, f Format, rows []float32, dim int) []byte {
	if len(rows)%dim != 0 {
		panic("codec: part of a row")
	}
	dst = binary.AppendUvarint(append(dst, byte(f)), uint64(dim))
	dst = binary.AppendUvarint(dst, uint64(len(rows)/dim))
	var seed uint64
	if f.dithers() {
		seed = c.seed()
	}
	return appendValues(dst, f, rows, rowGroup(dim), seed)
}

// ReadRows overwrites dst with just as many rows, of dim values each.
func (c *Coder) ReadRows(src []byte, dst []float32, dim int) (rest []byte, err error) {
	if dim < 1 || len(dst)%dim != 0 {
		return nil, invalid("%d values are not whole rows of dim %d", len(dst), dim)
	}
	if len(src) == 0 {
		return nil, errShort
	}
	if rest, err = expect(src[1:], dim, "values a row"); err != nil {
		return nil, err
	}
	if rest, err = expect(rest, len(dst)/dim, "rows"); err != nil {
		return nil, err
	}
	return readValues(rest, Format(src[0]), dst, rowGroup(dim))
}
