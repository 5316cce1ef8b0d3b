/* Times Open MPI's all-reduce and broadcast of doubles, as `newt run sync --doubles N,...` times NEWT's.
 * usage: mpi_collectives CALLS REPEATS DOUBLES... */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int ranks, repeats;
static double *in, *out;

static void all_reduce(int doubles, int call) {
    (void)call;
    MPI_Allreduce(in, out, doubles, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void all_reduce_in_place(int doubles, int call) {
    (void)call;
    MPI_Allreduce(MPI_IN_PLACE, out, doubles, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* The root moves on with each call, so that the time is that of a broadcast and not of a full pipeline. */
static void broadcast(int doubles, int call) { MPI_Bcast(out, doubles, MPI_DOUBLE, call % ranks, MPI_COMM_WORLD); }

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

/* The median microseconds of one call, after one round to warm up. */
static double measure(void (*collective)(int, int), int doubles, int calls) {
    double seconds[repeats + 1];
    for (int repeat = 0; repeat <= repeats; repeat++) {
        for (int index = 0; index < doubles; index++) in[index] = out[index] = 1.0;
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int call = 0; call < calls; call++) collective(doubles, call);
        MPI_Barrier(MPI_COMM_WORLD);
        seconds[repeat] = MPI_Wtime() - start;
    }
    qsort(seconds + 1, repeats, sizeof *seconds, ascending);
    return seconds[1 + repeats / 2] * 1e6 / calls;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    repeats = atoi(argv[2]);
    for (int argument = 3; argument < argc; argument++) {
        int doubles = atoi(argv[argument]), calls = atoi(argv[1]) / (1 + doubles / 1000);
        if (calls < 5) calls = 5;
        in = malloc(doubles * sizeof *in), out = malloc(doubles * sizeof *out);
        double apart = measure(all_reduce, doubles, calls), in_place = measure(all_reduce_in_place, doubles, calls);
        double sent = measure(broadcast, doubles, calls);
        if (rank == 0) printf("allreduce_%d=%f broadcast_%d=%f ", doubles, apart < in_place ? apart : in_place, doubles, sent);
        free(in), free(out);
    }
    MPI_Finalize();
}
