//! Arithmetic on a rank's entries of vectors. Where lengths differ, the shortest counts.

const LANES: usize = 8;
/// A loop that makes several passes takes this many entries at a time, which stay in the cache.
const CHUNK: usize = 512;

/// A vector of zeros that is about to be read. Memory that is read before it is written would cost two page faults.
pub fn zeros(length: usize) -> Vec<f64> {
    let mut zeros = Vec::with_capacity(length);
    zeros.resize(length, std::hint::black_box(0.0));
    zeros
}

/// The inner product, summed in an order that suits any CPU's vector registers.
#[inline(always)]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    let length = left.len().min(right.len());
    let (left, left_rest) = left[..length].as_chunks::<LANES>();
    let (right, right_rest) = right[..length].as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        (0..LANES).for_each(|lane| lanes[lane] += left[lane] * right[lane]);
    }
    let rest: f64 = left_rest.iter().zip(right_rest).map(|(left, right)| left * right).sum();
    std::hint::black_box(lanes).iter().sum::<f64>() + rest
}

/// Adds `factor` times `x` to `y`.
#[inline(always)]
pub fn add_multiple(y: &mut [f64], factor: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
}

/// Moves `x` by `length` along `direction`, whose product with A is `product`. Updates `r`, and returns r·r.
pub fn advance(x: &mut [f64], r: &mut [f64], length: f64, direction: &[f64], product: &[f64]) -> f64 {
    let chunks =
        x.chunks_mut(CHUNK).zip(r.chunks_mut(CHUNK)).zip(direction.chunks(CHUNK).zip(product.chunks(CHUNK)));
    chunks.fold(0.0, |squares, ((x, r), (direction, product))| {
        for ((x, r), (direction, product)) in x.iter_mut().zip(&mut *r).zip(direction.iter().zip(product)) {
            *x += length * direction;
            *r -= length * product;
        }
        squares + dot(r, r)
    })
}
