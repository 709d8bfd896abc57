/* The functions of braid.h. They refuse a forked child, in which entering Go would hang, since its threads are gone. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "_cgo_export.h"

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#else
extern char **environ;
#endif

/* cgo declares Go's functions without const. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wincompatible-pointer-types-discards-qualifiers"
#else
#pragma GCC diagnostic ignored "-Wdiscarded-qualifiers"
#endif

#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)

/* Python reads this from the file, before it loads the library. */
const char braid_mark[] = "libbraid version " TEXT(BRAID_VERSION);

static pthread_key_t last_error;
static int forked;

/* Package link puts this on braid's sockets. */
#define BRAID_MARK 61

/* A child, such as a DataLoader's worker, must not keep its parent's ports and links open. */
static void note_fork(void) {
	forked = 1;
#ifdef __linux__
	DIR *open = opendir("/proc/self/fd");
	for (struct dirent *entry; open && (entry = readdir(open));) {
		int fd = atoi(entry->d_name);
		if (fcntl(fd, F_GETSIG) == BRAID_MARK) {
			close(fd);
		}
	}
	if (open) {
		closedir(open);
	}
#endif
}

__attribute__((constructor)) static void load(void) {
	pthread_key_create(&last_error, free);
	pthread_atfork(NULL, NULL, note_fork);
}

void braid_keep_error(char *message) {
	free(pthread_getspecific(last_error));
	pthread_setspecific(last_error, message);
}

const char *braid_error(void) {
	const char *message = pthread_getspecific(last_error);
	return message ? message : "";
}

char **braid_environ(void) { return environ; }

static int fail(int status, const char *message) {
	braid_keep_error(strdup(message));
	return status;
}

static int refuse_child(void) {
	return fail(BRAID_FORKED, "this process was forked after its parent had used braid, whose threads do not survive a fork; "
		"call braid only in the parent, fork before the first call, or start a new program (in Python, with the \"spawn\" method)");
}

int braid_version(void) { return BRAID_VERSION; }

int braid_check_version(int wanted) {
	if (wanted <= BRAID_VERSION) {
		return BRAID_OK;
	}
	return fail(BRAID_MISMATCH, "the library is version " TEXT(BRAID_VERSION) ", and the program was built for a later one; install a newer libbraid");
}

#define ENTRY(name, arguments, ...) \
	int braid_##name(__VA_ARGS__) { return forked ? refuse_child() : go_##name arguments; }

ENTRY(wait, (call, seconds), braid_call call, double seconds)
ENTRY(cancel, (call), braid_call call)
ENTRY(stop, (object, call), braid_handle object, braid_call *call)
ENTRY(release, (object), braid_handle object)
ENTRY(describe, (object, what, json, call), braid_handle object, const char *what, braid_bytes *json, braid_call *call)
ENTRY(report, (object, name, value), braid_handle object, const char *name, double value)
ENTRY(communicator, (settings, communicator), const char *settings, braid_handle *communicator)
ENTRY(start, (communicator, call), braid_handle communicator, braid_call *call)
ENTRY(step, (communicator, call), braid_handle communicator, braid_call *call)
ENTRY(flush, (communicator, call), braid_handle communicator, braid_call *call)
ENTRY(refresh, (communicator, call), braid_handle communicator, braid_call *call)
ENTRY(barrier, (communicator, name, call), braid_handle communicator, const char *name, braid_call *call)
ENTRY(save, (communicator, dir, call), braid_handle communicator, const char *dir, braid_call *call)
ENTRY(restore, (communicator, dir, call), braid_handle communicator, const char *dir, braid_call *call)
ENTRY(publish, (communicator, name, data, size, call), braid_handle communicator, const char *name, const void *data, int64_t size, braid_call *call)
ENTRY(await, (communicator, name, data, call), braid_handle communicator, const char *name, braid_bytes *data, braid_call *call)
ENTRY(suspend, (object, call), braid_handle object, braid_call *call)
ENTRY(resume, (object, rank, size, call), braid_handle object, int64_t rank, int64_t size, braid_call *call)
ENTRY(drop_job, (settings, call), const char *settings, braid_call *call)
ENTRY(dense, (communicator, name, initial, count, settings, dense), braid_handle communicator, const char *name, const float *initial, int64_t count, const char *settings, braid_handle *dense)
ENTRY(table, (communicator, name, settings, table), braid_handle communicator, const char *name, const char *settings, braid_handle *table)
ENTRY(attach, (communicator, name, values, count, type, settings), braid_handle communicator, const char *name, void *values, int64_t count, int type, const char *settings)
ENTRY(pull, (variable, ids, rows, values, count, call), braid_handle variable, const uint64_t *ids, int64_t rows, float *values, int64_t count, braid_call *call)
ENTRY(push, (variable, ids, rows, grad, count, call), braid_handle variable, const uint64_t *ids, int64_t rows, const float *grad, int64_t count, braid_call *call)
ENTRY(set_rate, (variable, rate, call), braid_handle variable, double rate, braid_call *call)
ENTRY(push_pull, (dense, grad, values, count, call), braid_handle dense, const float *grad, float *values, int64_t count, braid_call *call)
ENTRY(prefetch, (table, ids, rows, call), braid_handle table, const uint64_t *ids, int64_t rows, braid_call *call)
ENTRY(set, (table, ids, rows, values, count, call), braid_handle table, const uint64_t *ids, int64_t rows, const float *values, int64_t count, braid_call *call)
ENTRY(lookup, (table, ids, rows, values, count, found, call), braid_handle table, const uint64_t *ids, int64_t rows, float *values, int64_t count, uint8_t *found, braid_call *call)
ENTRY(rows, (table, ids, values, call), braid_handle table, braid_bytes *ids, braid_bytes *values, braid_call *call)
ENTRY(data, (communicator, name, chunks, data), braid_handle communicator, const char *name, int64_t chunks, braid_handle *data)
ENTRY(lease, (data, wait, chunk, call), braid_handle data, int wait, int64_t *chunk, braid_call *call)
ENTRY(end_lease, (data, chunk, finished, call), braid_handle data, int64_t chunk, int finished, braid_call *call)
ENTRY(serve, (settings, shard, call), const char *settings, braid_handle *shard, braid_call *call)
ENTRY(drain, (shard, call), braid_handle shard, braid_call *call)
ENTRY(seed, (settings, seed, call), const char *settings, braid_handle *seed, braid_call *call)
ENTRY(init, (settings, group, call), const char *settings, braid_handle *group, braid_call *call)
ENTRY(subgroup, (group, ranks, count, subgroup), braid_handle group, const int64_t *ranks, int64_t count, braid_handle *subgroup)
ENTRY(collect, (group, operation, name, tensors, count, outputs, rows, call), braid_handle group, const braid_operation *operation, const char *name, const braid_tensor *tensors, int64_t count, braid_bytes *outputs, int64_t *rows, braid_call *call)
ENTRY(check_arrivals, (group, call), braid_handle group, braid_call *call)
ENTRY(reform, (group, call), braid_handle group, braid_call *call)
ENTRY(start_timeline, (group, path, call), braid_handle group, const char *path, braid_call *call)
ENTRY(stop_timeline, (group, call), braid_handle group, braid_call *call)
