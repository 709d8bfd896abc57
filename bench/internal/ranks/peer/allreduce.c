// Times Open MPI's allreduce as rank.go times braid's, both in place and into a second
// buffer, and reports the faster. Usage: allreduce SECONDS BYTES...
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double run(const void *in, float *out, int n, long calls) {
	MPI_Barrier(MPI_COMM_WORLD);
	double took = -MPI_Wtime();
	for (long i = 0; i < calls; i++)
		MPI_Allreduce(in, out, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
	took += MPI_Wtime();
	MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	return took / calls;
}

static double measure(const void *in, float *out, int n, double seconds) {
	for (long calls = 2;; calls *= 2) {
		double took = run(in, out, n, calls);
		if (took * calls > seconds / 2 && calls > 2)
			return took;
	}
}

int main(int argc, char **argv) {
	int rank, size;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (int arg = 2; arg < argc; arg++) {
		int n = atoi(argv[arg]) / 4;
		float *in = malloc(4L * n), *out = malloc(4L * n);
		for (int i = 0; i < n; i++)
			in[i] = (rank + 1) * (i % 7);
		MPI_Allreduce(in, out, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
		for (int i = 0; i < n; i++) {
			if (out[i] != size * (size + 1) / 2 * (i % 7))
				MPI_Abort(MPI_COMM_WORLD, 1);
			in[i] = out[i] = 0;
		}
		double apart = measure(in, out, n, atof(argv[1])), in_place = measure(MPI_IN_PLACE, out, n, atof(argv[1]));
		if (rank == 0)
			printf("= %g\n", apart < in_place ? apart : in_place);
		free(in);
		free(out);
	}
	return MPI_Finalize();
}
