/* Calls the library wrongly, from threads and from a forked child, and checks each answer. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "braid.h"

#define WANT(status, words, call) want(status, words, call, #call)
#define OK(call) WANT(BRAID_OK, "", call)

static void want(int status, const char *words, int got, const char *call) {
	if (got != status || !strstr(braid_error(), words)) {
		fprintf(stderr, "%s gave %d (%s), want %d (%s)\n", call, got, braid_error(), status, words);
		exit(1);
	}
}

enum { THREADS = 4, PUSHES = 200 };
static braid_handle c, w;

static int finish(int status, braid_call *call) { return status == BRAID_PENDING ? braid_wait(*call, -1) : status; }

static void *train(void *number) {
	float grad[1] = {-1};
	char words[64];
	braid_call call;
	snprintf(words, sizeof words, "handle %ld is not", -(long)number);
	for (int i = 0; i < PUSHES; i++) {
		WANT(BRAID_INVALID, words, braid_step(-(long)number, NULL)); /* each thread has its own message */
		OK(finish(braid_push(w, NULL, 0, grad, 1, &call), &call));
		OK(finish(braid_step(c, &call), &call));
	}
	return NULL;
}

static void misuse_communicator(void) {
	braid_handle other;
	braid_bytes bytes;
	braid_call call;
	float value = 0;
	uint64_t id = 1;
	WANT(BRAID_MISMATCH, "newer", braid_check_version(BRAID_VERSION + 1));
	WANT(BRAID_INVALID, "JSON", braid_communicator("{", &c));
	WANT(BRAID_INVALID, "address", braid_communicator(NULL, NULL));
	OK(braid_communicator(NULL, &c));
	WANT(BRAID_INVALID, "initial values", braid_dense(c, "w", NULL, 1, NULL, &w));
	WANT(BRAID_INVALID, "name", braid_dense(c, NULL, &value, 1, "{\"rule\": {\"kind\": \"sgd\", \"rate\": 1}}", &w));
	OK(braid_dense(c, "w", &value, 1, "{\"rule\": {\"kind\": \"sgd\", \"rate\": 1}}", &w));
	WANT(BRAID_INVALID, "BRAID_FLOAT32", braid_attach(c, "a", &value, 1, BRAID_INT8, NULL));
	WANT(BRAID_NOT_STARTED, "call start", braid_step(c, NULL));
	OK(braid_start(c, NULL));
	WANT(BRAID_INVALID, "negative", braid_pull(w, NULL, 0, &value, -1, NULL));
	WANT(BRAID_INVALID, "no ids", braid_pull(w, &id, 1, &value, 1, NULL));
	WANT(BRAID_INVALID, "not a table", braid_prefetch(w, &id, 1, NULL));
	OK(braid_report(c, "loss", 0.5));
	WANT(BRAID_INVALID, "scalar name", braid_report(c, NULL, 0.5));
	WANT(BRAID_INVALID, "a communicator or a group", braid_report(w, "loss", 0.5));
	WANT(BRAID_INVALID, "colour", braid_describe(c, "colour", &bytes, NULL));
	WANT(BRAID_INVALID, "NULL", braid_await(c, "x", NULL, NULL));
	WANT(BRAID_INVALID, "not a call", braid_wait(c, 0));

	WANT(BRAID_PENDING, "", braid_await(c, "never", &bytes, &call));
	WANT(BRAID_PENDING, "", braid_wait(call, 0));
	WANT(BRAID_CANCELLED, "never", braid_cancel(call));
	WANT(BRAID_INVALID, "not a call", braid_cancel(call));

	OK(braid_data(c, "d", 1, &other));
	OK(braid_release(other));
	WANT(BRAID_INVALID, "released already", braid_release(other));

	pthread_t threads[THREADS];
	for (long i = 0; i < THREADS; i++) {
		pthread_create(&threads[i], NULL, train, (void *)(i + 1));
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
	}
	OK(braid_flush(c, NULL));
	OK(braid_pull(w, NULL, 0, &value, 1, NULL));
	WANT(THREADS * PUSHES, "", (int)value);
	OK(braid_stop(c, NULL));
	WANT(BRAID_STOPPED, "stopped", braid_step(c, NULL));
}

static void misuse_group(void) {
	braid_handle g;
	braid_bytes out;
	int64_t rows, shape[2] = {1LL << 40, 1LL << 40};
	int32_t data[2] = {7, 8};
	braid_tensor tensor = {data, 2, shape};
	braid_operation o = {.kind = BRAID_ALLGATHER, .type = BRAID_INT32};
	OK(braid_init(NULL, &g, NULL));
	WANT(BRAID_INVALID, "the operation", braid_collect(g, NULL, NULL, &tensor, 1, &out, &rows, NULL));
	WANT(BRAID_INVALID, "a tensor", braid_collect(g, &o, NULL, &tensor, 1, &out, &rows, NULL));
	shape[0] = -2, shape[1] = -1;
	WANT(BRAID_INVALID, "negative", braid_collect(g, &o, NULL, &tensor, 1, &out, &rows, NULL));
	shape[0] = 2, shape[1] = 1;
	WANT(BRAID_INVALID, "the outputs", braid_collect(g, &o, NULL, &tensor, 1, NULL, &rows, NULL));
	OK(braid_collect(g, &o, NULL, &tensor, 1, &out, &rows, NULL));
	WANT(1, "", rows == 2 && out.size == sizeof data && !memcmp(out.data, data, sizeof data));
	OK(braid_release(out.owner));
	o.background = 1;
	WANT(BRAID_INVALID, "background", braid_collect(g, &o, NULL, &tensor, 1, &out, &rows, NULL));
	o = (braid_operation){.kind = 99, .type = BRAID_INT32};
	WANT(BRAID_INVALID, "not a kind", braid_collect(g, &o, NULL, &tensor, 1, NULL, NULL, NULL));
	o = (braid_operation){.kind = BRAID_PUSH_PULL};
	WANT(BRAID_INVALID, "not a type", braid_collect(g, &o, NULL, &tensor, 1, NULL, NULL, NULL));
	WANT(BRAID_INVALID, "no grouped form", braid_collect(g, &o, NULL, NULL, 0, NULL, NULL, NULL));
	OK(braid_stop(g, NULL));
}

int main(void) {
	misuse_communicator();
	misuse_group();
	if (fork() == 0) {
		WANT(BRAID_FORKED, "forked", braid_step(c, NULL));
		_exit(0);
	}
	int status;
	wait(&status);
	WANT(0, "", status);
	return 0;
}
