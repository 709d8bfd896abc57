package parquetfile

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/braid-ml/braid/internal/protocol"
)

func encode[Row any](t testing.TB, rows []Row, options ...parquet.WriterOption) []byte {
	var b bytes.Buffer
	if err := parquet.Write(&b, rows, options...); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

// read returns the names, and then up to 10,000 rows, each joined by "|".
func read(t testing.TB, content []byte) (rows []string, err error) {
	path := filepath.Join(t.TempDir(), "data")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var names []string
	for i := range f.Columns {
		names = append(names, f.Columns[i].Name)
	}
	for rows = []string{strings.Join(names, "|")}; len(rows) <= 10000; {
		cells, err := f.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		rows = append(rows, string(bytes.Join(cells, []byte("|"))))
	}
	return rows, nil
}

func TestValuesAreSpelledAsInCSV(t *testing.T) {
	type user struct {
		Age uint32 `parquet:"age"`
	}
	type row struct {
		Index int64            `parquet:"__index_level_0__"`
		ID    uint64           `parquet:"id"`
		Small float32          `parquet:"small"`
		Large float64          `parquet:"large"`
		Cents int64            `parquet:"cents,decimal(2:18)"`
		Wide  [9]byte          `parquet:"wide,decimal(1:20)"`
		Day   int32            `parquet:"day,date"`
		At    int64            `parquet:"at,timestamp(millisecond)"`
		Spark deprecated.Int96 `parquet:"spark"`
		Raw   []byte           `parquet:"raw"`
		UUID  [16]byte         `parquet:"uuid,uuid"`
		User  *user            `parquet:"user"`
		List  []int32          `parquet:"list,list"`
	}
	minusOne := [9]byte(bytes.Repeat([]byte{0xff}, 9))
	got, err := read(t, encode(t, []row{
		{7, math.MaxUint64, 0.1, 1e7, -150, minusOne, 19783, -1500, deprecated.Int96{1e9, 0, unixEpoch + 1}, []byte{0, 0xff}, [16]byte{15: 5}, &user{1 << 31}, []int32{1, 2}},
		{Small: float32(math.NaN()), Large: 1e-7, Spark: deprecated.Int96{2: unixEpoch}, Raw: []byte("text")},
	}))
	want := []string{
		"id|small|large|cents|wide|day|at|spark|raw|uuid|user.age",
		"18446744073709551615|0.1|10000000|-1.5|-0.1|2024-03-01|1969-12-31 23:59:58.5|1970-01-02 00:00:01|0x00ff|00000000-0000-0000-0000-000000000005|2147483648",
		"0||1e-07|0|0|1970-01-01|1970-01-01 00:00:00|1970-01-01 00:00:00|text|00000000-0000-0000-0000-000000000000|",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

type click struct {
	Won  bool
	Team string `parquet:",dict"`
	Note *string
	Fee  float64
}

func clicks(n int) (rows []click, text []string) {
	text = []string{"Won|Team|Note|Fee"}
	for i := range n {
		note := strings.Repeat("x", i%7)
		rows, text = append(rows, click{true, note, &note, 0.5}), append(text, "true|"+note+"|"+note+"|0.5")
	}
	return rows, text
}

func TestRowsSpanPagesAndGroups(t *testing.T) {
	rows, want := clicks(5000)
	if got, err := read(t, encode(t, rows, parquet.PageBufferSize(512), parquet.MaxRowsPerRowGroup(1100), parquet.Compression(&parquet.Snappy))); !slices.Equal(got, want) {
		t.Errorf("got %d rows and %v, want %d", len(got), err, len(want))
	}
}

func TestRefusals(t *testing.T) {
	rows, _ := clicks(100)
	whole := encode(t, rows)
	var h format.PageHeader
	h.UncompressedPageSize = 1 << 30
	header, err := thrift.Marshal(new(thrift.CompactProtocol), &h)
	if err != nil {
		t.Fatal(err)
	}
	huge := slices.Clone(whole)
	first, err := parquet.OpenFile(bytes.NewReader(whole), int64(len(whole)))
	if err != nil {
		t.Fatal(err)
	}
	h.CompressedPageSize = int32(first.Metadata().RowGroups[0].Columns[0].MetaData.TotalCompressedSize) - int32(len(header))
	if header, err = thrift.Marshal(new(thrift.CompactProtocol), &h); err != nil {
		t.Fatal(err)
	}
	copy(huge[len("PAR1"):], header)
	for want, content := range map[string][]byte{"cut short": whole[:len(whole)/2], `column "Won" has a page of 1024 MiB, and the limit is 256 MiB`: huge} {
		if _, err := read(t, content); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzDamage checks that a file with some bytes changed is read or refused.
func FuzzDamage(f *testing.F) {
	rows, _ := clicks(20)
	whole := encode(f, rows, parquet.MaxRowsPerRowGroup(12))
	for at := 0; at < len(whole); at += 13 {
		f.Add(uint16(at), []byte{byte(at)})
	}
	f.Fuzz(func(t *testing.T, at uint16, damage []byte) {
		content := slices.Clone(whole)
		copy(content[int(at)%len(content):], damage)
		if _, err := read(t, content); err != nil && !errors.Is(err, protocol.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	})
}
