/* Preloaded into a job: moves each worker into one of the network namespaces that are linked in a folder. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void enter(int count, char **arguments) {
    if (count < 2 || strcmp(arguments[1], "__local-worker") != 0) return;
    DIR *offers = opendir(getenv("NETWORKS_ON_OFFER"));
    for (struct dirent *offer; offers && (offer = readdir(offers));) {
        int network = openat(dirfd(offers), offer->d_name, O_RDONLY | O_CLOEXEC);
        /* The worker that succeeds in removing the link owns the namespace. */
        if (network >= 0 && unlinkat(dirfd(offers), offer->d_name, 0) == 0 && setns(network, CLONE_NEWNET) == 0) return;
        close(network);
    }
    fputs("no network namespace is left for this worker\n", stderr);
    _exit(1);
}
