//! Random streams that cost almost nothing to start, so that each item can have its own.

/// A SplitMix64 generator.
#[derive(Clone, Copy)]
pub struct Random(u64);

const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline]
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

impl Random {
    /// The stream of a seed.
    pub fn new(seed: u64) -> Random {
        Random(seed).branch(0)
    }

    /// The stream's value number `index`, without drawing those before it.
    #[inline]
    pub fn at(self, index: u64) -> u64 {
        mix(self.0.wrapping_add(STEP.wrapping_mul(index.wrapping_add(1))))
    }

    /// An independent stream for each `index`.
    #[inline]
    pub fn branch(self, index: u64) -> Random {
        Random(self.at(index))
    }

    /// The next 64 bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(STEP);
        mix(self.0)
    }

    /// A whole number that is at least 0 and less than `bound`.
    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.bits()) * u128::from(bound)) >> 64) as u64
    }

    /// A uniform value that is at least 0 and less than 1.
    #[inline]
    pub fn fraction(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Two standard normal values, by the polar method. `libm` gives the same bits on every machine.
    #[inline]
    pub fn normal_pair(&mut self) -> [f64; 2] {
        loop {
            let [x, y] = [2.0 * self.fraction() - 1.0, 2.0 * self.fraction() - 1.0];
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let scale = (-2.0 * libm::log(square) / square).sqrt();
                return [x * scale, y * scale];
            }
        }
    }
}
