package actors_test

import (
	"context"
	"fmt"
	"log"

	"github.com/braid-ml/braid/actors"
)

func ExampleStartShard() {
	ctx := context.Background()
	first, err := actors.StartShard(ctx, actors.ShardConfig{Expect: 2})
	if err != nil {
		log.Fatal(err)
	}
	second, err := actors.StartShard(ctx, actors.ShardConfig{Seeds: []string{first.Addr()}})
	if err != nil {
		log.Fatal(err)
	}
	for peers := range first.WatchPeers(ctx) {
		if len(peers) == 2 {
			fmt.Println(peers[0].Role, peers[1].Role)
			break
		}
	}
	fmt.Println(second.Stop(ctx), first.Stop(ctx))
	// Output:
	// shard shard
	// <nil> <nil>
}
