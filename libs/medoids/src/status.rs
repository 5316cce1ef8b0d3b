//! The progress of a search for medoids, in one form for all methods.

/// How far a search has come. Every rank has the same status.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The indices of the best medoids so far, ascending.
    pub medoids: Vec<usize>,
    /// The loss when the search last computed it, for showing progress.
    pub loss: f64,
    /// The passes over the points that have begun.
    pub iterations: u64,
    /// Whether no further pass would change the medoids.
    pub converged: bool,
    /// Whether the search has converged or used up its iterations.
    pub finished: bool,
    /// An estimate of the fraction of the work that is done, from 0 to 1.
    pub done: f64,
}
