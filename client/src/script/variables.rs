//! The variables that give a script the same results in every process and on every node.

use newt_protocol::{CpuLevel, Variables};

/// The order of a sum in a numerical library depends on its number of threads.
const THREAD_COUNTS: [&str; 6] = [
    "BLIS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
];
/// NumPy's names for the features above each level. They differ between its versions, and it skips those it lacks.
const ABOVE_V2: &str = "AVX F16C FMA3 AVX2 X86_V3";
const ABOVE_V3: &str = "AVX512F AVX512CD AVX512_SKX X86_V4";
const ABOVE_V4: &str = "AVX512_KNL AVX512_KNM AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR";
/// glibc's `exp`, `sin` and others round differently with FMA. This replaces the worker's default of huge pages, and so
/// repeats it.
const GLIBC_V2: &str = "glibc.malloc.hugetlb=1:glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4";

/// Adds the variables that `--env` or an earlier run of the job has not set.
pub(super) fn add(variables: &mut Variables, cpu: Option<CpuLevel>) {
    let mut set =
        |name: &str, value: &str| _ = variables.0.entry(name.into()).or_insert_with(|| value.into());
    set("PYTHONHASHSEED", "0");
    THREAD_COUNTS.iter().for_each(|name| set(name, "1"));
    let (open_blas, mkl, disabled): (_, _, &[_]) = match cpu {
        Some(CpuLevel::V2) => ("Nehalem", "SSE4_2", &[ABOVE_V2, ABOVE_V3, ABOVE_V4]),
        Some(CpuLevel::V3) => ("Haswell", "AVX2", &[ABOVE_V3, ABOVE_V4]),
        Some(CpuLevel::V4) => ("SkylakeX", "AVX512", &[ABOVE_V4]),
        None => return,
    };
    set("OPENBLAS_CORETYPE", open_blas);
    set("MKL_CBWR", mkl);
    set("NPY_DISABLE_CPU_FEATURES", &disabled.join(" "));
    if cpu == Some(CpuLevel::V2) {
        set("GLIBC_TUNABLES", GLIBC_V2);
    }
}
