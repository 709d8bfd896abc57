// Fashion trains a 784-128-10 perceptron on Fashion-MNIST. It computes the gradients, and the
// shard runs Adam.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

const batchSize = 128

func main() {
	data := flag.String("data", "/usr/share/datasets/fashion-mnist", "the `folder` with the four gzipped IDX files")
	epochs := flag.Int("epochs", 5, "passes over the training images")
	flag.Parse()
	if *epochs < 1 || flag.NArg() > 0 {
		log.Fatal("usage: fashion [-data FOLDER] [-epochs N], where N is at least 1")
	}
	if err := run(context.Background(), *data, *epochs); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, data string, epochs int) (err error) {
	train, err := load(data, "train")
	if err != nil {
		return err
	}
	test, err := load(data, "t10k")
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 2))
	net := network{newLayer(random, pixels, 128), newLayer(random, 128, classes)}

	c, err := communicator.New(communicator.Config{Job: "fashion", Fresh: true})
	if err != nil {
		return err
	}
	params := net.params()
	variables := make([]*communicator.Dense, len(params))
	for i, p := range params {
		variables[i], err = c.Dense(p.name, p.values, optim.Adam{Rate: 0.001}, communicator.WithShape(p.shape...))
		if err != nil {
			return err
		}
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(ctx)) }()

	for epoch := 1; epoch <= epochs; epoch++ {
		random.Shuffle(len(train), func(i, j int) { train[i], train[j] = train[j], train[i] })
		for batch := range slices.Chunk(train, batchSize) {
			net.backward(batch)
			for i, p := range params {
				if err := variables[i].PushPull(ctx, p.grad, p.values); err != nil {
					return err
				}
			}
			if err := c.Step(ctx); err != nil {
				return err
			}
		}
		fmt.Printf("epoch %d: test accuracy %.4f\n", epoch, net.accuracy(test))
	}
	return nil
}
