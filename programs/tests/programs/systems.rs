//! Sparse systems for the tests of `solve`, and a check of their solutions that shares no code with it.

use std::collections::BTreeMap;
use std::fmt::Write;

use newt_parallel::random::Random;

/// The entries of a square matrix, by row and column.
#[derive(Clone, Default)]
pub struct Sparse {
    pub size: usize,
    pub entries: BTreeMap<(usize, usize), f64>,
}

impl Sparse {
    pub fn add(&mut self, row: usize, column: usize, value: f64) {
        self.size = self.size.max(row.max(column) + 1);
        *self.entries.entry((row, column)).or_default() += value;
    }

    /// Reads a file in the coordinate format, whose numbers Rust can parse.
    pub fn parse(text: &str) -> Sparse {
        let (is_symmetric, mut matrix) =
            (text.lines().next().unwrap().contains("symmetric"), Sparse::default());
        for line in text.lines().filter(|line| !line.starts_with('%') && !line.trim().is_empty()).skip(1) {
            let fields = Vec::from_iter(line.split_whitespace().map(|field| field.parse::<f64>().unwrap()));
            let (row, column, value) =
                (fields[0] as usize - 1, fields[1] as usize - 1, *fields.get(2).unwrap_or(&1.0));
            matrix.add(row, column, value);
            if is_symmetric && row != column {
                matrix.add(column, row, value);
            }
        }
        matrix
    }

    /// Finite volumes on a grid with these sides. `conductivity` is that of a cell, and the boundary is insulated.
    pub fn diffusion([nx, ny, nz]: [usize; 3], conductivity: impl Fn([usize; 3]) -> f64) -> Sparse {
        let (mut matrix, at) = (Sparse::default(), |cell| [cell % nx, cell / nx % ny, cell / nx / ny]);
        for cell in 0..nx * ny * nz {
            for (axis, (side, stride)) in [(nx, 1), (ny, nx), (nz, nx * ny)].into_iter().enumerate() {
                if at(cell)[axis] + 1 < side {
                    let (other, own) = (cell + stride, conductivity(at(cell)));
                    matrix.connect(cell, other, 2.0 / (1.0 / own + 1.0 / conductivity(at(other))));
                }
            }
        }
        matrix
    }

    /// Diffusion with a conductivity of one, whose first line of cells is tied to zero.
    pub fn poisson(sides: [usize; 3]) -> Sparse {
        Sparse::diffusion(sides, |_| 1.0).with_diagonal(|row| f64::from(row < sides[0]))
    }

    /// A lattice of springs between all 26 neighbours, whose first plane is tied down, and its nodes' coordinates.
    pub fn truss([nx, ny, nz]: [usize; 3]) -> (Sparse, Vec<[f64; 3]>) {
        let nodes = Vec::from_iter(
            (0..nx * ny * nz).map(|at| [at % nx, at / nx % ny, at / nx / ny].map(|it| it as f64)),
        );
        let mut matrix = Sparse::default();
        for (one, from) in nodes.iter().enumerate() {
            for (other, to) in nodes.iter().enumerate().skip(one + 1).take(nx * ny + nx + 1) {
                let along: [f64; 3] = std::array::from_fn(|axis| to[axis] - from[axis]);
                let square: f64 = along.iter().map(|it| it * it).sum();
                for (i, j) in (0..9).map(|at| (at / 3, at % 3)).filter(|_| square < 3.5) {
                    for (row, column, sign) in
                        [(one, one, 1.0), (other, other, 1.0), (one, other, -1.0), (other, one, -1.0)]
                    {
                        matrix.add(3 * row + i, 3 * column + j, sign * along[i] * along[j] / square);
                    }
                }
            }
        }
        (matrix.with_diagonal(|row| f64::from(row < 3 * nx * ny)), nodes)
    }

    /// Adds a graph Laplacian's terms for one edge.
    pub fn connect(&mut self, one: usize, other: usize, weight: f64) {
        for (row, column) in [(one, other), (other, one)] {
            self.add(row, row, weight);
            self.add(row, column, -weight);
        }
    }

    pub fn with_diagonal(mut self, addend: impl Fn(usize) -> f64) -> Sparse {
        (0..self.size).for_each(|row| self.add(row, row, addend(row)));
        self
    }

    pub fn map(&self, value: impl Fn(usize, usize, f64) -> f64) -> Sparse {
        let entries =
            self.entries.iter().map(|(&(row, column), &old)| ((row, column), value(row, column, old)));
        Sparse { size: self.size, entries: entries.collect() }
    }

    pub fn renumbered(&self, new: impl Fn(usize) -> usize) -> Sparse {
        let entries = self.entries.iter().map(|(&(row, column), &value)| ((new(row), new(column)), value));
        Sparse { size: self.size, entries: entries.collect() }
    }

    pub fn multiply(&self, x: &[f64]) -> Vec<f64> {
        assert_eq!(x.len(), self.size);
        let mut product = vec![0.0; self.size];
        self.entries.iter().for_each(|(&(row, column), value)| product[row] += value * x[column]);
        product
    }

    pub fn relative_residual(&self, x: &[f64], b: &[f64]) -> f64 {
        let residual = self.multiply(x).into_iter().zip(b).map(|(product, b)| b - product);
        residual.fold(0.0, f64::hypot) / b.iter().copied().fold(0.0, f64::hypot)
    }

    /// The matrix as a Matrix Market file.
    pub fn text(&self) -> String {
        let Sparse { size, entries } = self;
        let mut text =
            format!("%%MatrixMarket matrix coordinate real general\n{size} {size} {}\n", entries.len());
        entries.iter().for_each(|((row, column), value)| {
            writeln!(text, "{} {} {value:e}", row + 1, column + 1).unwrap()
        });
        text
    }
}

/// Values from 0 to 1.
pub fn random_vector(length: usize, seed: u64) -> Vec<f64> {
    let mut random = Random::new(seed);
    (0..length).map(|_| random.fraction()).collect()
}

/// The numbers below `length` in a random order.
pub fn shuffled(length: usize) -> Vec<usize> {
    let mut numbers = Vec::from_iter(0..length);
    numbers.sort_by_key(|&number| Random::new(1).at(number as u64));
    numbers
}

/// A line for each row, with `separator` between the columns.
pub fn table(columns: &[&[f64]], separator: &str) -> String {
    let line = |row: usize| {
        Vec::from_iter(columns.iter().map(|column| format!("{:e}", column[row]))).join(separator) + "\n"
    };
    (0..columns[0].len()).map(line).collect()
}
