package parquetfile

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"
)

// speller appends a value that is not null.
type speller func(cell []byte, v parquet.Value) []byte

// spellerOf returns the speller of a column, which is nil for strings, and whether its values are text.
func spellerOf(t parquet.Type, element format.SchemaElement) (_ speller, text bool) {
	logical := element.LogicalType.Value
	if known := t.LogicalType(); logical == nil && known != nil { // from an older writer's converted type
		logical = known.Value
	}
	switch l := logical.(type) {
	case *format.StringType, *format.EnumType, *format.JsonType:
		return nil, true
	case *format.DecimalType:
		return func(cell []byte, v parquet.Value) []byte { return appendDecimal(cell, v, int(l.Scale)) }, false
	case *format.DateType:
		return func(cell []byte, v parquet.Value) []byte {
			return time.Unix(whole(v)*secondsADay, 0).UTC().AppendFormat(cell, time.DateOnly)
		}, false
	case *format.TimeType:
		return timeSpeller(l.Unit, time.TimeOnly+fraction), false
	case *format.TimestampType:
		return timeSpeller(l.Unit, time.DateTime+fraction), false
	case *format.UUIDType:
		return func(cell []byte, v parquet.Value) []byte {
			b := v.ByteArray()
			return fmt.Appendf(cell, "%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		}, false
	case *format.Float16Type:
		return func(cell []byte, v parquet.Value) []byte {
			return appendFloat(cell, float64(float16.Frombits(binary.LittleEndian.Uint16(v.ByteArray())).Float32()), 32)
		}, false
	case *format.IntType:
		if !l.IsSigned {
			return appendUnsigned, false
		}
	}
	return appendPhysical, t.Kind() == parquet.ByteArray || t.Kind() == parquet.FixedLenByteArray
}

const (
	secondsADay = 24 * 60 * 60
	fraction    = ".999999999"
	unixEpoch   = 2440588 // as a Julian day
)

func appendPhysical(cell []byte, v parquet.Value) []byte {
	switch v.Kind() {
	case parquet.Boolean:
		return strconv.AppendBool(cell, v.Boolean())
	case parquet.Int32, parquet.Int64:
		return strconv.AppendInt(cell, whole(v), 10)
	case parquet.Float:
		return appendFloat(cell, float64(v.Float()), 32)
	case parquet.Double:
		return appendFloat(cell, v.Double(), 64)
	case parquet.Int96: // Spark's and Hive's timestamps
		parts := v.Int96()
		return time.Unix((int64(parts[2])-unixEpoch)*secondsADay, int64(parts[1])<<32|int64(parts[0])).UTC().AppendFormat(cell, time.DateTime+fraction)
	}
	// Older writers do not mark their strings. Other bytes must not be trimmed or folded as text is.
	raw := v.ByteArray()
	if utf8.Valid(raw) && !slices.ContainsFunc(raw, func(b byte) bool { return b < ' ' }) {
		return append(cell, raw...)
	}
	return hex.AppendEncode(append(cell, "0x"...), raw)
}

func whole(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func appendUnsigned(cell []byte, v parquet.Value) []byte {
	if v.Kind() == parquet.Int32 {
		return strconv.AppendUint(cell, uint64(v.Uint32()), 10)
	}
	return strconv.AppendUint(cell, v.Uint64(), 10)
}

// appendFloat spells whole numbers as integers, since pandas keeps ids with gaps as floats.
func appendFloat(cell []byte, x float64, bits int) []byte {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return cell
	case size < 1<<63 && x == math.Trunc(x):
		return strconv.AppendInt(cell, int64(x), 10)
	case size < 1e-4 || size >= 1e16:
		return strconv.AppendFloat(cell, x, 'e', -1, bits)
	}
	return strconv.AppendFloat(cell, x, 'f', -1, bits)
}

func timeSpeller(unit format.TimeUnit, layout string) speller {
	tick := int64(unit.Value.Duration())
	perSecond := int64(time.Second) / tick
	return func(cell []byte, v parquet.Value) []byte {
		return time.Unix(whole(v)/perSecond, whole(v)%perSecond*tick).UTC().AppendFormat(cell, layout)
	}
}

func appendDecimal(cell []byte, v parquet.Value, scale int) []byte {
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		cell = strconv.AppendInt(cell, whole(v), 10)
	} else {
		raw := v.ByteArray() // big-endian, in two's complement
		var n big.Int
		if n.SetBytes(raw); len(raw) > 0 && raw[0] >= 0x80 {
			n.Sub(&n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
		cell = n.Append(cell, 10)
	}
	if scale == 0 {
		return cell
	}
	x, _ := strconv.ParseFloat(string(strconv.AppendInt(append(cell, 'e'), -int64(scale), 10)), 64) // infinite if out of range
	return appendFloat(cell[:0], x, 64)
}
