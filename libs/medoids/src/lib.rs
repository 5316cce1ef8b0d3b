//! k-medoids clustering on ranks and in MapReduce jobs.
