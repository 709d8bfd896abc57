package compress_test

import (
	"fmt"

	"github.com/braid-ml/braid/compress"
)

func ExampleTopK() {
	// The largest quarter of the values, in a byte each.
	fmt.Println(compress.TopK{Share: 0.25, Then: compress.Int8{}})
	// Output: top-k:0.25+int8
}

func ExampleParse() {
	codec, err := compress.Parse("top-k:0.05+fp16")
	fmt.Printf("%#v %v\n", codec, err)

	_, err = compress.Parse("top-k:5")
	fmt.Println(err)
	// Output:
	// compress.TopK{Share:0.05, Then:compress.FP16{}} <nil>
	// codec "top-k:5": the share must be above 0 and at most 1, as in top-k:0.05
}
