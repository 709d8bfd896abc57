// Serving answers HTTP requests with an item's rating while a trainer is still learning it.
//
// The shard, the trainer, the service and a client all run here, on loopback. The service is
// read-only: it makes no rows and holds up no trainer.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	shard, err := actors.StartShard(ctx, actors.ShardConfig{Bind: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shard.Stop(ctx)) }()
	seeds := []string{shard.Addr()}

	trained := make(chan error, 1)
	go func() { trained <- train(ctx, seeds) }()

	c, err := communicator.New(communicator.Config{Job: "serving", Seeds: seeds, ReadOnly: true})
	if err != nil {
		return err
	}
	ratings, err := c.Table("ratings", sparse.Config{}) // by name; the trainer declares the rest
	if err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil { // waits until the table exists
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(ctx)) }()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: service(ratings), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // if it fails, so does the next get
	defer server.Close()

	url := "http://" + listener.Addr().String() + "/ratings/"
	for {
		if err := get(url, "7"); err != nil {
			return err
		}
		select {
		case err := <-trained:
			return errors.Join(err, get(url, "7"), get(url, "8"))
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// service looks up each request's row on the shard, so its answers are never old.
func service(ratings *communicator.Table) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ratings/{id}", func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.ParseUint(r.PathValue("id"), 10, 64)
		if err != nil {
			http.Error(w, "an id is a whole number", http.StatusBadRequest)
			return
		}
		row, found := make([]float32, ratings.Dim()), make([]bool, 1)
		switch err := ratings.Lookup(r.Context(), []uint64{id}, row, found); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case !found[0]:
			http.Error(w, "not rated yet", http.StatusNotFound)
		default:
			fmt.Fprintf(w, "%.2f\n", row[0])
		}
	})
	return mux
}

// train learns item 7's mean rating from a stream of votes, each of four or five stars.
func train(ctx context.Context, seeds []string) (err error) {
	c, err := communicator.New(communicator.Config{Job: "serving", Seeds: seeds})
	if err != nil {
		return err
	}
	ratings, err := c.Table("ratings", sparse.Config{Dim: 1, Rule: optim.SGD{Rate: 0.005}})
	if err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(ctx)) }() // Stop flushes

	ids, row := []uint64{7}, make([]float32, 1)
	for range 1500 {
		time.Sleep(time.Millisecond) // until the next vote
		stars := float32(4 + rand.IntN(2))
		if err := ratings.Pull(ctx, ids, row); err != nil {
			return err
		}
		if err := ratings.Push(ctx, ids, []float32{row[0] - stars}); err != nil {
			return err
		}
	}
	return nil
}

func get(url, id string) error {
	response, err := http.Get(url + id)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fmt.Printf("item %s: %s", id, body)
	return err
}
