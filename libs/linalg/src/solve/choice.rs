//! Which methods and preconditioners are tried on a matrix, and in which order.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::options::{Method, Options, Preconditioner};
use super::survey::Survey;

/// A system of up to this many unknowns is factorised at once, unless that takes more multiplications than this.
const MAX_SMALL_UNKNOWNS: usize = 3000;
const MAX_SMALL_WORK: f64 = 1e9;
/// The limit for a factorisation after iterations have failed, which takes a core about a minute.
const MAX_WORK: f64 = 1.2e11;

/// An attempt is given up if its residual has not fallen by `factor` within `iterations`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Patience {
    pub iterations: u64,
    pub factor: f64,
}

/// At a slower pace, Jacobi would take longer than multigrid with its set-up.
const FOR_TRIAL: Patience = Patience { iterations: 15, factor: 0.2 };
const FOR_DIRECT: Patience = Patience { iterations: 5, factor: 0.5 };
const FOR_MULTIGRID: Patience = Patience { iterations: 60, factor: 0.5 };
/// CG's residual may rise for long while its error falls.
const FOR_MULTIGRID_CG: Patience = Patience { iterations: 300, factor: 0.5 };

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Attempt {
    pub method: Method,
    pub preconditioner: Preconditioner,
    pub patience: Patience,
    /// The most multiplications of a factorisation. If it needs more, the attempt is skipped.
    pub max_work: f64,
    /// Whether a factorisation uses pivots that look like rounding errors. That is tried only after one without them
    /// has failed, to tell a badly scaled matrix from a singular one.
    pub keeps_tiny_pivots: bool,
}

impl fmt::Display for Attempt {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.method {
            Method::Direct => self.method.fmt(out),
            method => write!(out, "{method} and {}", self.preconditioner),
        }
    }
}

/// The attempts, from the fastest to the sturdiest. `multigrid` is the kind that suits the matrix.
pub fn attempts(
    survey: &Survey,
    unknowns: usize,
    multigrid: Preconditioner,
    options: &Options,
) -> Vec<Attempt> {
    use Method::{Bicgstab, Cg, Direct, Gmres};
    let attempt = |method, preconditioner, patience| Attempt {
        method,
        preconditioner,
        patience,
        max_work: MAX_WORK,
        keeps_tiny_pivots: false,
    };
    // The iterations of an unaided method grow with the diameter of the mesh, and its residual stalls for as long.
    let last_resort = Patience { iterations: 2000 + 20 * unknowns.isqrt() as u64, factor: 0.9 };
    let direct = |max_work| {
        let plain = attempt(Direct, Preconditioner::None, FOR_DIRECT);
        [false, true].map(|keeps_tiny_pivots| Attempt { max_work, keeps_tiny_pivots, ..plain })
    };
    let may_be_definite = survey.is_symmetric && !survey.has_zero_on_diagonal;
    let methods = match options.method {
        Some(Direct) => return direct(f64::INFINITY).into(),
        Some(method) => vec![method],
        None if may_be_definite => vec![Cg, Bicgstab, Gmres],
        None => vec![Bicgstab, Gmres],
    };
    let to_the_end =
        |preconditioner| methods.iter().map(move |&method| attempt(method, preconditioner, last_resort));
    let with_multigrid =
        |method| attempt(method, multigrid, if method == Cg { FOR_MULTIGRID_CG } else { FOR_MULTIGRID });
    if let Some(preconditioner) = options.preconditioner {
        return to_the_end(preconditioner).collect();
    }
    if multigrid == Preconditioner::Geometric {
        return vec![with_multigrid(methods[0])];
    }

    let (mut all, may_factorise) = (Vec::new(), options.method.is_none());
    if may_factorise && unknowns <= MAX_SMALL_UNKNOWNS {
        all.extend(direct(MAX_SMALL_WORK));
    }
    if !survey.has_zero_on_diagonal {
        all.extend((!survey.is_balanced).then_some(attempt(methods[0], Preconditioner::Jacobi, FOR_TRIAL)));
        all.push(with_multigrid(methods[0]));
        all.extend(may_factorise.then(|| with_multigrid(Gmres)));
    }
    if may_factorise {
        all.extend(direct(MAX_WORK));
    }
    all.extend(to_the_end(Preconditioner::Jacobi));
    all
}
