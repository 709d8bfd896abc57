/*
 * Trains two weights through a shard, and sums a number over all ranks. From the top of the checkout:
 *
 *     go build -buildmode=c-shared -o bin/libbraid.so ./cmd/libbraid
 *     cc -I cmd/libbraid examples/c/train.c -L bin -lbraid -Wl,-rpath,"$PWD/bin" -o bin/train
 *     go run ./cmd/braid run -n 2 -- bin/train
 */
#include <stdio.h>
#include <stdlib.h>

#include "braid.h"

static void check(int status) {
	if (status != BRAID_OK) {
		fprintf(stderr, "%s\n", braid_error());
		exit(1);
	}
}

int main(void) {
	check(braid_check_version(BRAID_VERSION));

	braid_handle c, w;
	float weights[2] = {0, 0};
	check(braid_communicator("{\"job\": \"demo\"}", &c));
	check(braid_dense(c, "w", weights, 2, "{\"rule\": {\"kind\": \"sgd\", \"rate\": 0.01}}", &w));
	check(braid_start(c, NULL));
	for (int step = 0; step < 5000; step++) {
		check(braid_pull(w, NULL, 0, weights, 2, NULL));
		float grad[2] = {weights[0] - 3, weights[1] - 3};
		check(braid_push(w, NULL, 0, grad, 2, NULL));
		check(braid_step(c, NULL));
	}
	check(braid_stop(c, NULL));
	check(braid_release(w));
	check(braid_release(c));

	braid_handle group;
	int32_t ranks = 1;
	braid_operation sum = {.kind = BRAID_ALLREDUCE, .type = BRAID_INT32, .op = BRAID_SUM};
	braid_tensor tensor = {.data = &ranks};
	check(braid_init(NULL, &group, NULL));
	check(braid_collect(group, &sum, "ranks", &tensor, 1, NULL, NULL, NULL));
	check(braid_stop(group, NULL));
	check(braid_release(group));

	printf("%d ranks learned [%.0f %.0f]\n", ranks, weights[0], weights[1]);
	return 0;
}
