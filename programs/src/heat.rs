//! `heat`: diffusion in a cube, with one linear solve per time step.

use std::f64::consts::PI;
use std::str::FromStr;

use anyhow::{bail, ensure};
use clap::Args;
use newt::{Array, Blocks, Comm, InputPath, Next, Output, OutputPath, Program, Result};
use newt_formats::output::{self, OutputFormat};
use newt_formats::vector::{self, VectorOptions};
use newt_linalg::cg::{self, Cube, Operator, RightHandSide, Solver, Stencil, StoppingCriteria};
use newt_parallel::memory;
use serde::{Deserialize, Serialize};

use crate::plot_option::svg_path;

/// What starting and checking a solve costs, counted in iterations.
const STEP_OVERHEAD: u64 = 4;

/// With a smaller h²/dt, a step changes the field so much that zero is the better first guess.
const MIN_SHIFT_TO_REUSE: f64 = 1e-3;

/// Steps with a greater h²/dt are merged into one step with about this value. Taken singly, they would lose more to
/// rounding than merging costs, which is under a hundred-millionth of the change.
const MAX_SHIFT: f64 = 1e9;

/// A step is *small* if its h²/dt exceeds the first constant, or if its relative change is less than the second
/// times the tolerance. The errors of small steps would add up, so the tolerance applies to their change instead.
const MAX_ORDINARY_SHIFT: f64 = 1e3;
const MIN_ORDINARY_CHANGE: f64 = 100.0;

/// A small step can always be solved to this relative residual.
const MIN_TOLERANCE: f64 = 1e-14;

/// The axes of the field as an array, from the slowest to the fastest.
const AXES: [&str; 3] = ["z", "y", "x"];

/// Simulates heat diffusion in the unit cube, whose faces are held at zero, by backward Euler steps.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub struct Heat {
    /// Interior points along each axis; their spacing is h = 1/(N+1)
    #[arg(long, value_name = "N")]
    size: usize,

    /// Time steps to take
    #[arg(long, value_name = "S")]
    steps: u64,

    /// The length of a time step [default: h squared]
    #[arg(long)]
    dt: Option<f64>,

    /// The first field: 1 in the central half of each axis, a product of half sine waves, or a file
    #[arg(long, value_name = "spot|sine|FILE", default_value = "spot")]
    initial: Initial,

    #[command(flatten)]
    #[serde(default)]
    initial_format: VectorOptions,

    /// Also write the field after every N steps, as snapshot-STEP (for Parquet _snapshot-STEP) in the output directory
    #[arg(long, value_name = "N")]
    snapshot_every: Option<u64>,

    /// The relative residual to which each step is solved
    #[arg(long, value_name = "T", default_value = "1e-8")]
    tolerance: f64,

    /// Draw the middle slice of the last field
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    plot: Option<OutputPath>,

    /// The format of the output
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    #[serde(default)]
    output_format: FieldFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum FieldFormat {
    /// Lines of text
    #[default]
    Text,
    /// Parquet files with named, typed columns
    Parquet,
    /// A Zarr group with the three-dimensional array `temperature`
    Zarr,
}

impl FieldFormat {
    /// The format of the part files, if the field is written as such.
    fn of_parts(self) -> Option<OutputFormat> {
        match self {
            FieldFormat::Text => Some(OutputFormat::Text),
            FieldFormat::Parquet => Some(OutputFormat::Parquet),
            FieldFormat::Zarr => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Initial {
    Spot,
    Sine,
    File(InputPath),
}

impl FromStr for Initial {
    type Err = <InputPath as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "spot" => Self::Spot,
            "sine" => Self::Sine,
            path => Self::File(path.parse()?),
        })
    }
}

/// The field, which is the solver's x between steps, and the step in progress.
#[derive(Clone, Serialize, Deserialize)]
pub struct Simulation {
    solver: Solver,
    /// The right-hand side of the step in progress.
    b: Vec<f64>,
    solving: bool,
    steps: u64,
    cg_iterations: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Diffuse,
}

#[derive(Serialize)]
struct Summary {
    steps: u64,
    cg_iterations: u64,
    max_temperature: f64,
}

impl Heat {
    /// h²/dt. With L the unscaled Laplacian, a step solves (shift + L) new = shift · old.
    fn shift(&self) -> f64 {
        let h = 1.0 / (self.size as f64 + 1.0);
        self.dt.map_or(1.0, |dt| h * h / dt)
    }

    /// How many time steps the next solve merges, after `done` steps. No solve goes past a snapshot.
    fn steps_at_once(&self, done: u64) -> u64 {
        let to_snapshot = self.snapshot_every.map_or(u64::MAX, |every| every - done % every);
        ((self.shift() / MAX_SHIFT) as u64).clamp(1, to_snapshot.min(self.steps - done))
    }

    /// The tolerance for a step whose first guess has the relative residual `change`.
    fn step_tolerance(&self, shift: f64, change: f64) -> f64 {
        let is_small = shift > MAX_ORDINARY_SHIFT || change < MIN_ORDINARY_CHANGE * self.tolerance;
        if is_small {
            (self.tolerance * change).max(MIN_TOLERANCE).min(self.tolerance)
        } else {
            self.tolerance
        }
    }

    fn initial_field(&self, comm: &mut Comm, stencil: &Stencil) -> Result<Vec<f64>> {
        let (cube, partition) = (Cube { side: self.size }, stencil.layout().partition());
        let (points, cells) = (1..=self.size, self.size + 1);
        let profile: Vec<f64> = match &self.initial {
            Initial::File(path) => {
                let is_zarr =
                    comm.input(path)?.files().iter().any(|file| file.location.name() == "zarr.json");
                ensure!(
                    !is_zarr,
                    "{path} is a Zarr store, which --initial does not read; \
                     convert it with numpy.save(NEW, ARRAY[...].ravel())"
                );
                return vector::read(comm, path, partition, &self.initial_format);
            }
            Initial::Spot => points.map(|i| f64::from((cells..=3 * cells).contains(&(4 * i)))).collect(),
            Initial::Sine => points.map(|i| libm::sin(PI * i as f64 / cells as f64)).collect(),
        };
        let coordinates = partition.range(comm.rank()).map(|point| cube.coordinates(point));
        Ok(coordinates.map(|[x, y, z]| profile[x] * profile[y] * profile[z]).collect())
    }

    fn begin_step(
        &self,
        comm: &mut Comm,
        operator: &impl Operator,
        shift: f64,
        simulation: &mut Simulation,
    ) -> Result<()> {
        let Simulation { solver, b, solving, .. } = simulation;
        b.clear();
        b.extend(solver.x().iter().map(|temperature| shift * temperature));
        if shift < MIN_SHIFT_TO_REUSE {
            solver.x_mut().fill(0.0);
        }
        *solving = true;
        solver.begin(comm, operator, RightHandSide::Given(b))?;
        solver.state.set_tolerance(self.step_tolerance(shift, solver.state.relative_residual()));
        Ok(())
    }

    fn end_step(&self, simulation: &mut Simulation) -> Result<()> {
        let Simulation { solver, b, solving, steps, cg_iterations } = simulation;
        *steps += self.steps_at_once(*steps);
        if let Some(failure) = solver.state.failure() {
            bail!("time step {steps}: {failure}");
        }
        *cg_iterations += solver.state.iterations();
        *solving = false;
        b.clear();
        Ok(())
    }

    fn save_snapshot(&self, comm: &mut Comm, stencil: &Stencil, simulation: &Simulation) -> Result<()> {
        let (name, rank) = (format!("{}{:06}", output::SNAPSHOT_PREFIX, simulation.steps), comm.rank());
        let (first, field) = (stencil.layout().partition().range(rank).start, simulation.solver.x());
        let Some(format) = self.output_format.of_parts() else {
            return comm.save_array(&self.array(&name).flat(first, field));
        };
        // Readers of a Parquet directory take in its folders too, unless their names start with `_`.
        let mark = if format == OutputFormat::Parquet { "_" } else { "" };
        let name = format!("{mark}{name}/part-{rank:05}{}", format.suffix());
        comm.save_file(&name, |writer| output::write_vector(writer, format, first as u64, field))
    }

    fn write_field(&self, comm: &mut Comm, out: &mut Output, stencil: &Stencil, field: &[f64]) -> Result<()> {
        let first = stencil.layout().partition().range(comm.rank()).start;
        if let Some(format) = self.output_format.of_parts() {
            out.set_part_suffix(format.suffix())?;
            return output::write_vector(out, format, first as u64, field);
        }
        out.write_array(comm, &self.array("temperature").flat(first, field))?;
        // xarray takes an array that has the name of its only axis as the coordinates along that axis.
        let points = if comm.rank() == 0 { self.size } else { 0 };
        let coordinates: Vec<f64> = (1..=points).map(|point| point as f64 / (self.size + 1) as f64).collect();
        AXES.iter().try_for_each(|axis| {
            out.write_array(comm, &Array::new(axis, &[self.size]).axes(&[axis]).flat(0, &coordinates))
        })
    }

    fn array<'a>(&self, name: &str) -> Array<'a, f64> {
        Array::new(name, &[self.size; 3]).axes(&AXES)
    }

    /// With `--plot`, gathers the middle slice on rank 0, which draws it. In a large slice, a cell shows its middle point.
    fn draw(&self, stencil: &Stencil, field: &[f64], comm: &mut Comm, out: &mut Output) -> Result<()> {
        let Some(path) = &self.plot else { return Ok(()) };
        let (size, side, z) = (self.size, self.size.min(newt_plot::MAX_SIDE_CELLS), self.size / 2);
        let cells = (0..side).map(|cell| Blocks::new(size, side).range(cell));
        let shown: Vec<usize> = cells.clone().map(|cell| cell.start.midpoint(cell.end)).collect();
        let own = stencil.layout().partition().range(comm.rank());
        let points = shown.iter().flat_map(|y| shown.iter().map(move |x| (z * size + y) * size + x));
        let values: Vec<f64> =
            points.filter(|point| own.contains(point)).map(|point| field[point - own.start]).collect();
        let Some(values) = comm.gather(0, &values)? else { return Ok(()) };

        let h = 1.0 / (size as f64 + 1.0);
        let edges: Vec<f64> =
            cells.map(|cell| cell.start).chain([size]).map(|edge| (edge as f64 + 0.5) * h).collect();
        let sample = if side < size { format!("A sample of {side} x {side} of ") } else { String::new() };
        let slice = newt_plot::Field {
            title: &format!("Temperature at step {}", self.steps),
            note: &format!("{sample}{size} x {size} points in the slice at z = {:.3}", (z + 1) as f64 * h),
            quantity: "temperature",
            edges: &edges,
            values: &values.concat(),
        };
        out.write_to(path, |svg| Ok(newt_plot::field(svg, &slice)?))
    }
}

impl Program for Heat {
    const STATE_VERSION: u32 = 3;

    type Fixed = Stencil;
    type State = Simulation;
    type Stage = Stage;

    fn validate(&self) -> Result<()> {
        ensure!((1..=Cube::MAX_SIDE).contains(&self.size), "--size must be from 1 to {}", Cube::MAX_SIDE);
        ensure!(self.dt.is_none_or(|dt| (1e-50..=1e50).contains(&dt)), "--dt must be from 1e-50 to 1e50");
        ensure!(self.snapshot_every != Some(0), "--snapshot-every must be at least 1");
        ensure!(self.tolerance > 0.0 && self.tolerance < 1.0, "--tolerance must be above 0 and below 1");
        Ok(())
    }

    fn needs_output(&self) -> Option<&str> {
        self.snapshot_every.map(|_| "--snapshot-every")
    }

    fn start(&self, comm: &mut Comm) -> Result<(Stencil, Simulation, Stage)> {
        let cube = Cube { side: self.size };
        let bytes = (cube.points() / comm.ranks()) as u64 * 5 * 8;
        memory::require(comm, bytes, &format!("--size {}", self.size))?;
        let (mut stencil, requests) = Stencil::plan(comm.rank(), comm.ranks(), cube, self.shift());
        stencil.connect(comm, &requests)?;
        let field = self.initial_field(comm, &stencil)?;
        let criteria = StoppingCriteria::converge(self.tolerance, cube.points());
        let mut solver = Solver::new(stencil.layout(), criteria);
        solver.x_mut().copy_from_slice(&field);
        let simulation = Simulation { solver, b: Vec::new(), solving: false, steps: 0, cg_iterations: 0 };
        Ok((stencil, simulation, Stage::Diffuse))
    }

    fn step(
        &self,
        _: Stage,
        stencil: &Stencil,
        state: &mut Simulation,
        comm: &mut Comm,
    ) -> Result<Next<Stage>> {
        let mut budget = cg::iterations_per_stage(stencil);
        while budget > 0 && state.steps < self.steps {
            let shift = self.shift() / self.steps_at_once(state.steps) as f64;
            let operator = stencil.shifted(shift);
            if !state.solving {
                self.begin_step(comm, &operator, shift, state)?;
            }
            let before = state.solver.state.iterations();
            if state.solver.advance(comm, &operator, RightHandSide::Given(&state.b), budget)?.is_none() {
                break;
            }
            budget = budget.saturating_sub(state.solver.state.iterations() - before + STEP_OVERHEAD);
            self.end_step(state)?;
            if self.snapshot_every.is_some_and(|every| state.steps.is_multiple_of(every)) {
                self.save_snapshot(comm, stencil, state)?;
                // Storage can take far longer than the iterations of a whole stage.
                break;
            }
        }
        let done = state.steps as f64 / self.steps.max(1) as f64;
        comm.progress(done, "residual", state.solver.state.relative_residual());
        Ok(Next::stage_if(state.steps < self.steps, Stage::Diffuse))
    }

    fn finish(&self, stencil: &Stencil, state: &Simulation, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let field = state.solver.x();
        let hottest = field.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let max_temperature = comm.all_reduce(hottest, f64::max)?;
        out.result(&Summary { steps: state.steps, cg_iterations: state.cg_iterations, max_temperature })?;
        self.draw(stencil, field, comm, out)?;
        if out.wanted() {
            self.write_field(comm, out, stencil, field)?;
        }
        Ok(())
    }
}
