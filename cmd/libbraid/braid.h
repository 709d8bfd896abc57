/*
 * braid's C library. Build it with
 *
 *     go build -buildmode=c-shared -o libbraid.so ./cmd/libbraid
 *
 * and include this header, not the one that Go writes. Each function is the Go call of the same name,
 * whose documentation holds here too. All are safe from any thread, and none works in a forked child.
 *
 * Status. A function returns BRAID_OK or a negative code, after which braid_error() has the message.
 *
 * Waiting. A function that may wait ends with `braid_call *call`. If that is NULL, it returns when it is done.
 * Otherwise it returns within about 0.3 s, with BRAID_PENDING if it is not done, and then sets *call for
 * braid_wait or braid_cancel. Until one of those returns something else, the arrays and outputs that
 * were passed belong to the library. Strings are copied at once.
 *
 * Settings are a JSON object, or NULL for the defaults. Its keys are the fields of the Go type in snake case.
 * Times are seconds, and codecs and Geo's rules are their names. A mode, a rule, a schedule or an initializer
 * is an object whose "kind" is its Go type in snake case, or just that name:
 *
 *     {"job": "demo", "timeout": 30, "mode": {"kind": "geo", "steps": 50}, "compression": {"push": "int8"}}
 *
 * "logger" is the lowest level that is written to standard error: "debug", "info", "warn" or "error".
 */
#ifndef BRAID_H
#define BRAID_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It rises when functions are added. None is ever changed or removed. */
#define BRAID_VERSION 2

enum {
	BRAID_OK = 0,
	BRAID_PENDING = 1,
	BRAID_INVALID = -1,
	BRAID_NOT_STARTED = -2,
	BRAID_STOPPED = -3,
	BRAID_SUSPENDED = -4,
	BRAID_READ_ONLY = -5,
	BRAID_MISMATCH = -6,
	BRAID_REFUSED = -7,
	BRAID_UNCONFIRMED = -8,
	BRAID_UNREACHABLE = -9,
	BRAID_SHARD_LOST = -10,
	BRAID_FENCED = -11,
	BRAID_DROPPED = -12,
	BRAID_CHECKPOINT = -13,
	BRAID_RANK_LOST = -14,
	BRAID_STALLED = -15,
	BRAID_EXCLUDED = -16,
	BRAID_RESIZED = -17,
	BRAID_CANCELLED = -18,
	BRAID_FORKED = -19,
	BRAID_INTERNAL = -20, /* a fault in braid, such as a panic */
	BRAID_FAILED = -21    /* anything else, such as a full disk */
};

/* A handle names an object until braid_release. 0 is never one, and none is used twice. */
typedef int64_t braid_handle;
/* A call is under way, until a wait or a cancel has reported its end. */
typedef int64_t braid_call;

/* Bytes that the library made. They are the caller's to read and write until braid_release(owner). */
typedef struct {
	void *data;
	int64_t size;
	braid_handle owner;
} braid_bytes;

/* ---- Everything ---- */

/* Returns the library's BRAID_VERSION. */
int braid_version(void);
/* Call this first, with BRAID_VERSION. It fails if the library is older than the header. */
int braid_check_version(int wanted);
/* Returns the message of this thread's last failure, in UTF-8. It is valid until the next. */
const char *braid_error(void);

/*
 * Returns a call's status, or BRAID_PENDING after `seconds`. 0 only looks, and a negative time has no limit.
 * A wait of 0.05 is the cheapest, since all such share a timer, and may last up to 0.1.
 */
int braid_wait(braid_call call, double seconds);
/*
 * Ends a call as its context would in Go, and returns its status, which may be BRAID_OK. Other ranks count on a
 * collective, so that goes on: the status is BRAID_PENDING, and braid_error() names who is missing.
 */
int braid_cancel(braid_call call);

/* Stops a communicator, a shard or a seed, or closes a group. It is safe to repeat. */
int braid_stop(braid_handle object, braid_call *call);
/* Frees a handle. An object that is still running is stopped in the background. */
int braid_release(braid_handle object);

/*
 * Describes an object in JSON.
 *   0, for none   "constants": max_tensors in a grouped operation, and the size_variables in which launchers give their count
 *   communicator  "running", "ledger", "traffic", "staleness", "peers", "job", "status"
 *   dense, table  "length" (of a table, its dim), "staleness"
 *   data          "progress"
 *   shard         "addr", "peers", "status"; "end" waits until it has ended, and fails unless it was stopped
 *   seed          "addr"
 *   group         "place": rank, size, local_rank, local_size, cross_rank, cross_size and homogeneous
 */
int braid_describe(braid_handle object, const char *what, braid_bytes *json, braid_call *call);

/* Notes a value of the program's, such as "loss", on a communicator or a group. It never waits. */
int braid_report(braid_handle object, const char *name, double value);

/* ---- Communicators ---- */

/* The settings are a communicator.Config. */
int braid_communicator(const char *settings, braid_handle *communicator);
int braid_start(braid_handle communicator, braid_call *call);
int braid_step(braid_handle communicator, braid_call *call);
int braid_flush(braid_handle communicator, braid_call *call);
int braid_refresh(braid_handle communicator, braid_call *call);
int braid_barrier(braid_handle communicator, const char *name, braid_call *call);
int braid_save(braid_handle communicator, const char *dir, braid_call *call);
int braid_restore(braid_handle communicator, const char *dir, braid_call *call);
int braid_publish(braid_handle communicator, const char *name, const void *data, int64_t size, braid_call *call);
int braid_await(braid_handle communicator, const char *name, braid_bytes *data, braid_call *call);
/* These two take a communicator or a group. Only a group reads the rank and the size. */
int braid_suspend(braid_handle object, braid_call *call);
int braid_resume(braid_handle object, int64_t rank, int64_t size, braid_call *call);
int braid_drop_job(const char *settings, braid_call *call);

/*
 * A variable's settings are "mode", "compression", "priority" and "mean". A dense variable adds "rule" and "shape",
 * attached values add "shape", and a table adds the fields of sparse.Config.
 */
int braid_dense(braid_handle communicator, const char *name, const float *initial, int64_t count, const char *settings, braid_handle *dense);
int braid_table(braid_handle communicator, const char *name, const char *settings, braid_handle *table);
/* The type is BRAID_FLOAT32 or BRAID_FLOAT64. The values must live until the communicator has stopped. */
int braid_attach(braid_handle communicator, const char *name, void *values, int64_t count, int type, const char *settings);

/* These take a table with `rows` ids, or a dense variable with none. `count` is the number of floats. */
int braid_pull(braid_handle variable, const uint64_t *ids, int64_t rows, float *values, int64_t count, braid_call *call);
int braid_push(braid_handle variable, const uint64_t *ids, int64_t rows, const float *grad, int64_t count, braid_call *call);
int braid_set_rate(braid_handle variable, double rate, braid_call *call);

int braid_push_pull(braid_handle dense, const float *grad, float *values, int64_t count, braid_call *call);

int braid_prefetch(braid_handle table, const uint64_t *ids, int64_t rows, braid_call *call);
int braid_set(braid_handle table, const uint64_t *ids, int64_t rows, const float *values, int64_t count, braid_call *call);
/* Sets a byte of `found` for each id, to 0 or 1. */
int braid_lookup(braid_handle table, const uint64_t *ids, int64_t rows, float *values, int64_t count, uint8_t *found, braid_call *call);
/* Reads all rows into memory: uint64 ids, and floats. */
int braid_rows(braid_handle table, braid_bytes *ids, braid_bytes *values, braid_call *call);

int braid_data(braid_handle communicator, const char *name, int64_t chunks, braid_handle *data);
/* Sets *chunk to -1 once all are done or, unless `wait` is set, if none is free now. */
int braid_lease(braid_handle data, int wait, int64_t *chunk, braid_call *call);
/* Ends a lease. A chunk that is not finished is leased again. */
int braid_end_lease(braid_handle data, int64_t chunk, int finished, braid_call *call);

/* ---- Shards ---- */

/* The settings are an actors.ShardConfig. */
int braid_serve(const char *settings, braid_handle *shard, braid_call *call);
int braid_drain(braid_handle shard, braid_call *call);
/*
 * Starts a node that only introduces ranks, for programs with their own way to share its address. Its settings are
 * "bind", "advertise", "secret", "certificates" and "insecure", and by default it is on loopback.
 */
int braid_seed(const char *settings, braid_handle *seed, braid_call *call);

/* ---- Collectives ---- */

enum { BRAID_ALLREDUCE = 1, BRAID_PUSH_PULL, BRAID_REDUCESCATTER, BRAID_ALLGATHER, BRAID_ALLTOALL, BRAID_BROADCAST, BRAID_BROADCAST_BYTES, BRAID_BARRIER, BRAID_JOIN };
enum { BRAID_SUM = 1, BRAID_AVERAGE, BRAID_MIN, BRAID_MAX, BRAID_PRODUCT, BRAID_ADASUM };
enum {
	BRAID_INT8 = 1, BRAID_INT16, BRAID_INT32, BRAID_INT64, BRAID_UINT8, BRAID_UINT16, BRAID_UINT32, BRAID_UINT64,
	BRAID_FLOAT16, BRAID_BFLOAT16, BRAID_FLOAT32, BRAID_FLOAT64, BRAID_COMPLEX64, BRAID_COMPLEX128
};

/* What to do with some tensors. Leave at zero what does not apply. It is read at once. */
typedef struct {
	int64_t kind;       /* BRAID_ALLREDUCE and so on */
	int64_t type;       /* of all the tensors */
	int64_t op;         /* of a reduction */
	int64_t root;       /* of a broadcast */
	int64_t priority;
	int64_t version;
	int64_t background; /* nonzero to return BRAID_PENDING at once, which needs a call */
	double prescale, postscale; /* 0 is none */
	const char *compression;
	const int64_t *splits; /* for an alltoall, the rows for each rank; NULL is even */
} braid_operation;

/* Values in row-major order. The struct and the shape are read at once. */
typedef struct {
	void *data;
	int64_t dims;
	const int64_t *shape;
} braid_tensor;

/* The settings are a collective.Config. */
int braid_init(const char *settings, braid_handle *group, braid_call *call);
int braid_subgroup(braid_handle group, const int64_t *ranks, int64_t count, braid_handle *subgroup);

/*
 * Runs a collective. The name may be NULL. Several tensors make the grouped form; a barrier and a join take none.
 *
 * Allreduce, push-pull and broadcast work in place. The others with tensors fill one of `outputs` for each.
 * Allgather and alltoall fill `rows` unless it is NULL: for each tensor, how many came from each rank.
 * Join sets rows[0] to the rank that made most calls.
 */
int braid_collect(braid_handle group, const braid_operation *operation, const char *name,
	const braid_tensor *tensors, int64_t count, braid_bytes *outputs, int64_t *rows, braid_call *call);

/* Every rank calls this at the same point. It gives BRAID_RESIZED on all if a newcomer waits for braid_reform. */
int braid_check_arrivals(braid_handle group, braid_call *call);
int braid_reform(braid_handle group, braid_call *call);
int braid_start_timeline(braid_handle group, const char *path, braid_call *call);
int braid_stop_timeline(braid_handle group, braid_call *call);

#ifdef __cplusplus
}
#endif

#endif
